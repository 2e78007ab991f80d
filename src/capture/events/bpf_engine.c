/*
 * The `bpf` engine: sample.bpf.c copies a thread in the very interrupt, so all its frames are of
 * one instant, and it is never taken off its CPU. The copies wait in one ring, which wakes nobody.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "capture/events/event_engine.h"
#include "capture/events/kernel_faults.h"
#include "target/permission/seccomp.h"

/* The ring holds this long a time of usual copies, as while we load a library's symbols. */
#define RING_SECONDS 0.25

enum {
    PYTHON_COPY_SIZE = 6 << 10,
    NATIVE_COPY_SIZE = 16 << 10,
    MOST_CPUS = 8,
    SPARE_DIVISOR = 4,
    SMALLEST_RING = 512 << 10,
    LARGEST_RING = 16 << 20,
};

extern const unsigned char embedded_sample_o[];
extern const size_t embedded_sample_o_size;

struct bpf_engine {
    struct event_engine common;
    struct bpf_object *object;
    struct ring_buffer *ring;
    int program, namer, orders, losses, symbol; /* The object's. */
    int idle_event;
    uint64_t reported_losses;
    size_t ring_size, drained;
};

static void destroy(struct event_engine *common)
{
    struct bpf_engine *engine = (struct bpf_engine *)common;
    ring_buffer__free(engine->ring);
    bpf_object__close(engine->object);
    scope_close(&engine->idle_event);
    free(engine);
}

/* The program may see half of the change, and then makes a copy that does not add up. */
static void order(struct event_engine *common, struct post *post, const struct raw_order *order)
{
    uint32_t index = (uint16_t)post->cookie;
    bpf_map_update_elem(((struct bpf_engine *)common)->orders, &index, order, BPF_ANY);
}

static int arm(struct event_engine *common, struct post *post, const struct trigger *trigger,
               enum perf_failure *failure)
{
    struct perf_event_attr attributes = trigger->attributes;
    attributes.disabled = true;
    perf_end_at_exec(&attributes);
    /* The link holds on to the event. */
    SCOPED_CLOSE int event = perf_open(&attributes, post->tid, failure);
    if (event < 0)
        return -1;
    struct bpf_link_create_opts options;
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.perf_event.bpf_cookie = event_engine_cookie(post, trigger);
    int link =
        bpf_link_create(((struct bpf_engine *)common)->program, event, BPF_PERF_EVENT, &options);
    if (link >= 0 && event_engine_enable(event, trigger))
        return link;
    *failure = event_engine_failure(errno);
    scope_close(&link);
    return -1;
}

/* A drain ends after a ringful, since the job may fill it faster than we empty it. */
static int take_piece(void *context, void *piece, size_t length)
{
    struct bpf_engine *engine = context;
    event_engine_take_piece(&engine->common, piece, length);
    engine->drained += length;
    return engine->drained < engine->ring_size ? 0 : -1;
}

static uint64_t drain(struct event_engine *common)
{
    struct bpf_engine *engine = (struct bpf_engine *)common;
    const uint32_t first = 0;
    uint64_t before = engine->reported_losses;
    engine->drained = 0;
    ring_buffer__consume(engine->ring);
    common->can_wait = engine->drained < engine->ring_size / SPARE_DIVISOR;
    /* A copy is lost only if the ring is full, or after very many pieces. */
    if (engine->drained > SMALLEST_RING / 2)
        bpf_map_lookup_elem(engine->losses, &first, &engine->reported_losses);
    return engine->reported_losses - before;
}

static bool name_kernel_address(void *context, uint64_t address, struct buffer *text)
{
    const struct bpf_engine *engine = context;
    struct bpf_test_run_opts run;
    memset(&run, 0, sizeof run);
    run.sz = sizeof run;
    run.ctx_in = &address;
    run.ctx_size_in = sizeof address;
    char found[RAW_SYMBOL_SIZE];
    if (bpf_prog_test_run_opts(engine->namer, &run) != 0 || !run.retval ||
        bpf_map_lookup_elem(engine->symbol, &(uint32_t){0}, found) != 0)
        return false;
    buffer_add(text, found, strnlen(found, sizeof found));
    return true;
}

static uint32_t ring_size(const struct event_engine_needs *needs)
{
    /* It counts against our container's memory, whose CPU limit may be far below its CPUs. */
    cpu_set_t ours;
    int cpus = sched_getaffinity(0, sizeof ours, &ours) == 0 ? CPU_COUNT(&ours) : MOST_CPUS;
    cpus = needs->every_cpu ? get_nprocs() : MIN(cpus, MOST_CPUS);
    double wanted = needs->copies_a_second * RING_SECONDS * MAX(cpus, 2) *
                    (needs->native ? NATIVE_COPY_SIZE : PYTHON_COPY_SIZE);
    uint32_t size = SMALLEST_RING;
    while (size < wanted && size < LARGEST_RING)
        size *= 2;
    return size;
}

static bool load(struct bpf_engine *engine, const struct event_engine_needs *needs)
{
    libbpf_set_print(NULL);
    engine->object = bpf_object__open_mem(embedded_sample_o, embedded_sample_o_size, NULL);
    if (!engine->object)
        return false;
    struct bpf_map *ring = bpf_object__find_map_by_name(engine->object, "ring");
    struct bpf_map *orders = bpf_object__find_map_by_name(engine->object, "orders");
    engine->ring_size = ring_size(needs);
    bpf_map__set_max_entries(ring, (uint32_t)engine->ring_size);
    bpf_map__set_max_entries(orders, (uint32_t)needs->posts);
    if (bpf_object__load(engine->object) != 0)
        return false;
    engine->program =
        bpf_program__fd(bpf_object__find_program_by_name(engine->object, "sidelight"));
    engine->namer =
        bpf_program__fd(bpf_object__find_program_by_name(engine->object, "sidelight_name"));
    engine->symbol = bpf_object__find_map_fd_by_name(engine->object, "symbol");
    engine->orders = bpf_map__fd(orders);
    engine->losses = bpf_object__find_map_fd_by_name(engine->object, "losses");
    engine->ring = ring_buffer__new(bpf_map__fd(ring), take_piece, engine, NULL);
    return engine->ring;
}

static bool may_deadlock(struct utsname *system)
{
    return uname(system) == 0 && kernel_may_deadlock_bpf(system->release, system->version);
}

/* The newest helper that we need, called with no arguments. The verifier says what it objects to.
 */
bool bpf_engine_may_load(void)
{
    static const struct bpf_insn call[] = {{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_loop},
                                           {.code = BPF_JMP | BPF_EXIT}};
    char log[512] = "";
    union bpf_attr program;
    memset(&program, 0, sizeof program);
    program.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    program.insns = (uintptr_t)call;
    program.insn_cnt = ARRAY_LENGTH(call);
    program.license = (uintptr_t) "Dual MIT/GPL";
    program.log_level = 1;
    program.log_buf = (uintptr_t)log;
    program.log_size = sizeof log - 1;
    if (may_deadlock(&(struct utsname){0}) || seccomp_denies(CALL_BPF))
        return false;
    SCOPED_CLOSE int loaded = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program);
    return loaded < 0 && *log && !strstr(log, "invalid func") && !strstr(log, "unknown func");
}

struct event_engine *bpf_engine_create(const struct event_engine_needs *needs, struct error *error)
{
    static const struct event_engine_methods methods = {.destroy = destroy,
                                                        .order = order,
                                                        .arm = arm,
                                                        .drain = drain,
                                                        .name_kernel_address = name_kernel_address};
    struct utsname system;
    if (may_deadlock(&system)) {
        error_set(error,
                  "cannot use the bpf engine: it could deadlock Linux %s; use --engine perf, or "
                  "6.1.36, 6.3.10, 6.4 or later",
                  system.release);
        return NULL;
    }
    struct bpf_engine *engine = heap_allocate(1, sizeof *engine);
    *engine = (struct bpf_engine){
        {&methods, .sees_kernel = true, .sees_python = true, .post_limit = needs->posts},
        .idle_event = -1};
    enum perf_failure failure;
    errno = EPERM;
    if (!seccomp_denies(CALL_BPF) && load(engine, needs) &&
        (engine->idle_event = event_engine_open_idle_event(true, -1, &failure)) >= 0)
        return &engine->common;

    int cause = errno;
    if (cause == EPERM || cause == EACCES || cause == EMFILE || cause == ENOMEM)
        error_set_errno(error, cause, "cannot use the bpf engine");
    else
        error_set(error, "cannot use the bpf engine: it needs Linux 5.17 or later, built with BTF");
    destroy(&engine->common);
    return NULL;
}
