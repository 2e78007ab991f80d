/*
 * The `bpf` engine's program. It runs on the job's own thread, at an event of that thread's, and
 * copies what the thread's order asks for into the ring. It knows nothing of the kernel's own
 * structures but the saved registers, so it needs no relocation.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "capture/events/raw_copy.h"
#include "capture/events/saved_registers.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#define ARRAY(kind, item)                                                                          \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 1);                                                                    \
        __uint(key_size, sizeof(uint32_t));                                                        \
        __uint(value_size, sizeof(item));                                                          \
    }

/* The loader sets the sizes of the first two. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");
ARRAY(BPF_MAP_TYPE_ARRAY, struct raw_order) orders SEC(".maps");
ARRAY(BPF_MAP_TYPE_PERCPU_ARRAY, struct raw_copier) copiers SEC(".maps");
ARRAY(BPF_MAP_TYPE_ARRAY, uint64_t[RAW_SEEN_SLOTS]) seen_code SEC(".maps");
ARRAY(BPF_MAP_TYPE_ARRAY, uint64_t) losses SEC(".maps");
ARRAY(BPF_MAP_TYPE_ARRAY, char[RAW_SYMBOL_SIZE]) symbol SEC(".maps");

#include "capture/events/raw_copy.c" /* NOLINT(bugprone-suspicious-include) */

struct event_context {
    uint64_t registers[SAVED_REGISTER_WORDS];
    uint64_t period;
};

/* The context's registers are the kernel's own if the thread was in there. */
INLINE void copy_native(struct raw_copier *copier)
{
    const uint64_t size = SAVED_REGISTER_WORDS * sizeof(uint64_t);
    const void *saved = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    struct raw_chunk *chunk = open_chunk(copier);
    if (!chunk || bpf_probe_read_kernel(chunk + 1, size, saved) != 0)
        return;
    close_chunk(copier, chunk, RAW_KERNEL_REGISTERS, 0, size);
    raw_copy_stack(copier, ((const uint64_t *)(chunk + 1))[SAVED_STACK_POINTER]);
}

INLINE void copy_kernel(struct raw_copier *copier, struct event_context *context)
{
    struct raw_chunk *chunk = open_chunk(copier);
    long length = chunk ? bpf_get_stack(context, chunk + 1, RAW_KERNEL_DEPTH * 8, 0) : 0;
    if (chunk && length > 0)
        close_chunk(copier, chunk, RAW_KERNEL, 0, (uint64_t)length);
}

SEC("perf_event")
int sidelight(struct event_context *context)
{
    const uint32_t first = 0;
    uint64_t cookie = bpf_get_attach_cookie(context);
    uint32_t index = (uint16_t)cookie;
    const struct raw_order *order = bpf_map_lookup_elem(&orders, &index);
    struct raw_copier *copier = bpf_map_lookup_elem(&copiers, &first);
    if (!order || !copier || bpf_probe_read_kernel(&copier->order, sizeof *order, order) != 0)
        return 1;
    copier->room.piece = (struct raw_piece){cookie, bpf_ktime_get_ns(), context->period};
    raw_begin(copier);
    raw_copy_python(copier);
    if (copier->order.wants_kernel)
        copy_kernel(copier, context);
    if (copier->order.stack_guess)
        copy_native(copier);
    raw_finish(copier);

    uint64_t *lost = copier->room.has_failed ? bpf_map_lookup_elem(&losses, &first) : 0;
    if (lost)
        __sync_fetch_and_add(lost, 1);
    /* An event that is to fire once is turned off only if we let the kernel go on with it. */
    return (cookie & RAW_COOKIE_ONCE) != 0;
}

/* It is attached to nothing. We run it to name a kernel address, which spares reading them all. */
SEC("raw_tp")
int sidelight_name(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%pS";
    uint64_t address = context->args[0];
    char *text = bpf_map_lookup_elem(&symbol, &(uint32_t){0});
    return text &&
           bpf_snprintf(text, RAW_SYMBOL_SIZE, format, (__u64 *)&address, sizeof address) > 0;
}
