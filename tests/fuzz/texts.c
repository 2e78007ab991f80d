/* Files of /proc, of cgroups and of the job. An input has many: a name, a newline and the text. */
#include <inttypes.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "fuzz.h"
#include "memory/gauge.h"
#include "memory/residence.h"
#include "memory/tmpfs.h"
#include "recorder/source_excerpt.h"
#include "runtime/jvm/flink.h"
#include "runtime/kernel/kernel_frames.h"
#include "runtime/native/cython.h"
#include "runtime/native/demangling.h"
#include "runtime/native/symbols.h"
#include "target/command_line.h"
#include "target/identity.h"
#include "target/permission/credentials.h"
#include "target/role.h"
#include "target/root_files.h"
#include "target/threads.h"
#include "target/throttling.h"

#define BETWEEN_FILES '\036'

static int gather_nothing(void *context, struct memory_range *ranges, size_t count)
{
    (void)context;
    for (size_t i = 0; i < count; i++)
        ranges[i].copied = 0;
    return 0;
}

static const struct process process = {
    .pid = 7, .directory = -1, .memory = {NULL, gather_nothing}, .reader = 7, .memory_file = -1};

static void offer_all(struct reader input, struct buffer *copy)
{
    files_offer("", "", 0);
    char *at = memcpy(buffer_extend(copy, input.length), input.data, input.length);
    const char *end = at + input.length;
    for (char *newline; at < end && (newline = memchr(at, '\n', (size_t)(end - at)));) {
        const char *next = memchr(newline, BETWEEN_FILES, (size_t)(end - newline));
        size_t length = (size_t)((next ? next : end) - newline - 1);
        *newline = '\0';
        files_offer(at, newline + 1, length);
        at = newline + 1 + length + (next != NULL);
    }
}

/* To be freed. It has no room to spare. */
static char *text_of(const char *name)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    process_load(&process, name, MIB, &text);
    return heap_copy_string(buffer_string(&text));
}

static void read_process(void)
{
    SCOPED_FREE char *stat = text_of("stat");
    SCOPED_FREE char *schedstat = text_of("schedstat");
    SCOPED_FREE char *status = text_of("status");
    SCOPED_FREE char *command = command_line_of(&process, true);
    SCOPED_FREE char *name = NULL;
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    pid_list children = {0};
    printf("stat %d %d, status %d %d, role %d, maps %d, children %d: %s\n",
           proc_parse_stat(stat, &(struct proc_stat){0}),
           proc_parse_schedstat(schedstat, &(struct proc_schedstat){0}),
           credentials_parse(status, &(struct credentials){0}), proc_is_nested(status),
           role_of(&process, &name), process_mappings(&process, &mappings),
           proc_read_pids(-1, "children", &children), command);
    VECTOR_DEINIT(&children);
    proc_read_start_time(-1);
    thread_read_call(&(struct thread){&process, process.pid}, &(struct thread_call){0});

    SCOPED(identity_deinit) struct identity identity = {0};
    identity_read(&identity, &process);
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++)
        if (identity.values[key])
            printf("%s=%s\n", identity_label(key), identity.values[key]);

    SCOPED_FREE char *stack = text_of("stack");
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    kernel_frames_add_listed(&tables, 0, stack);
}

static void read_memory(void)
{
    residence_read(&process, &(struct residence){0});
    residence_read_status(&process, "VmHWM");
    residence_read_writes(&process, &(struct writes){0});
    residence_read_faults(&process);
    residence_is_fork(&process);
    residence_read_fate(&process, -1);
    residence_read_sharing(-1, &(int64_t){0}, &(int64_t){0});
    machine_read_kills();
    SCOPED(tmpfs_mounts_deinit) struct tmpfs_mounts mounts = {0};
    tmpfs_mounts_learn(&mounts, &process);

    struct gauge *gauge = gauge_create(&process);
    if (gauge)
        printf("limit %" PRId64 ", stall %" PRId64 ", kills %" PRId64 ", full %d\n", gauge->limit,
               gauge_read_stall(gauge), gauge_take_kills(gauge), gauge_was_full(gauge));
    gauge_destroy(gauge);
}

void fuzz_proc(struct reader input)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    offer_all(input, &copy);
    read_process();
    read_memory();
    /* It opens the folder in /proc itself, so that must be there. */
    SCOPED(throttling_deinit) struct throttling throttling = {0};
    throttling_add(&throttling, getpid());
    throttling_look(&throttling);
}

static void read_perf_map(void)
{
    struct perf_map *map = NULL;
    const uint64_t addresses[] = {0, 0x1010, 0x7f0000001000, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++) {
        const char *name = perf_map_lookup(&map, &process, addresses[i]);
        puts(name ? name : "");
    }
    perf_map_destroy(map);
}

static void read_sources(const char *name)
{
    SCOPED(cython_lines_deinit) struct cython_lines lines = {0};
    cython_lines_load(&lines, root_open_file(&process, "generated.c"));
    SCOPED(source_text_deinit) struct source_text text = {0};
    SCOPED_CLOSE int file = root_open_file(&process, "source.py");
    source_text_load(&text, file);
    SCOPED(buffer_deinit) struct buffer out = {0};
    for (uint32_t line = 0; line < 12; line++) {
        const char *source = cython_lines_find(&lines, line, &(uint32_t){0});
        buffer_add_string(&out, source ? source : "");
        struct frame frame = {.line = line, .first_line = line / 2};
        struct line_range range = source_excerpt(&text, &frame, name);
        for (uint32_t at = range.first; at && at <= range.last; at++)
            source_text_add_line(&out, &text, at);
    }
    puts(buffer_string(&out));
}

void fuzz_job_files(struct reader input)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    offer_all(input, &copy);
    SCOPED_FREE char *status = heap_format("Uid:\t%u\n", geteuid());
    files_offer("status", status, strlen(status));
    read_perf_map();

    SCOPED_FREE char *symbol = text_of("symbol");
    SCOPED(buffer_deinit) struct buffer name = {0};
    demangle(symbol, &name);
    SCOPED_FREE char *wrapper = cython_generator_wrapper(buffer_string(&name));
    if (wrapper)
        cython_is_wrapper(symbol, wrapper);
    if (name.length)
        cython_restore_name(&name, "kiln.cpython-312.so");
    flink_subtask_of(symbol, &(struct flink_subtask){0});
    puts(buffer_string(&name));
    read_sources(buffer_string(&name));
}
