#include "target/core.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/dump/sources.h"
#include "cli/dump/tasks.h"
#include "cli/dump/watchdog.h"
#include "runtime/python/thread_names.h"

static bool has_thread(const void *context, pid_t tid)
{
    const struct core *core = context;
    VECTOR_EACH (known, &core->tids)
        if (*known == tid)
            return true;
    return false;
}

static bool explain_absence(const struct core *core, const char *path, struct error *error)
{
    if (core->truncated)
        return error_set(
            error, "cannot read core file %s: it is cut short; " CORE_TRUNCATION_ADVICE, path);
    return error_set(
        error,
        "found no running Python in core file %s (%s); if there was one, read the core "
        "where the same executable and libraries are at the same paths",
        path, core->command);
}

static void add_threads(const struct dump_source *source)
{
    SCOPED(python_thread_names_deinit) struct python_thread_names names = {0};
    SCOPED(buffer_deinit) struct buffer name = {0};
    VECTOR_EACH (state, &source->states->threads) {
        dump_watchdog_feed();
        struct dump_thread thread = dump_walk_state(source, state);
        /* A core does not say who was running, but whoever had the GIL was not idle. */
        thread.active = thread.holds_gil;
        if (python_thread_name(&names, source->runtime, state->state.interpreter, thread.ident,
                               &name))
            thread.name = heap_copy_string(buffer_string(&name));
        VECTOR_PUSH(&source->process->threads, thread);
    }
}

static void add_process(struct dump *dump, const struct core *core,
                        const struct python_runtime *runtime, const struct python_threads *states)
{
    struct dump_process process = {.pid = core->pid};
    process.command = heap_copy_string(core->command);
    process.version = heap_copy_string(runtime->version);
    struct dump_source source = {dump, &process, runtime, NULL, states};
    source.codes = python_codes_create(runtime, &dump->tables, (struct python_files){0});
    add_threads(&source);
    dump_add_tasks(&source);
    python_codes_destroy(source.codes);
    VECTOR_PUSH(&dump->processes, process);
}

bool dump_core(struct dump *dump, const char *path, struct error *error)
{
    SCOPED(core_deinit) struct core core;
    if (!core_init(&core, path, error))
        return false;
    struct python_runtime runtime;
    enum python_presence presence =
        python_runtime_find(&runtime, &core.memory, &core.mappings, core.executable, error);
    if (presence == PYTHON_UNSUPPORTED)
        return error_wrap(error, "cannot read core file %s", path);

    SCOPED(python_threads_deinit) struct python_threads states = {0};
    struct snapshot *snapshot = snapshot_create();
    if (presence == PYTHON_FOUND)
        python_threads_read(&states, &runtime, (struct python_tid_set){&core, has_thread},
                            snapshot);
    snapshot_destroy(snapshot);
    if (!states.threads.count)
        return explain_absence(&core, path, error);

    dump->core_path = path;
    dump->core_signal = core.signal;
    /* The job's packages cannot be seen from here, so nothing says where to cut a path. */
    dump->options.full_filenames = true;
    add_process(dump, &core, &runtime, &states);
    if (core.truncated) {
        error_set(error, "core file %s is cut short, so threads and frames may be missing", path);
        dump_warn(dump, error);
    }
    return true;
}
