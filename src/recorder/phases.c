#include "recorder/phases.h"

#include "base/text.h"
#include "target/role.h"

enum sign_flag {
    ANY_THREAD = 1 << 0, /* Else it counts in the main thread alone. */
    AFTER_TASK = 1 << 1, /* Once the task has been seen; the same call comes before it too. */
};

/* A call that tells the phase. NULL is any function. PHASE_NONE leaves it to the calls below. */
struct sign {
    const char *file, *caller, *callee;
    enum phase phase;
    unsigned flags;
};

#define FAST "flytekit/tools/fast_registration.py"
#define ENTRYPOINT "flytekit/bin/entrypoint.py"
#define BASE_TASK "flytekit/core/base_task.py"
#define BUNDLE "flyte/_code_bundle/bundle.py"
#define LOADER "flyte/_internal/runtime/entrypoints.py"
#define RUNNER "flyte/_internal/runtime/taskrunner.py"

static const struct sign signs[] = {
    {"<frozen importlib._bootstrap>", NULL, NULL, PHASE_IMPORTS},

    {FAST, "download_distribution", "run", PHASE_UNPACK},
    {FAST, "download_distribution", NULL, PHASE_DOWNLOAD},
    {ENTRYPOINT, "_dispatch_execute", "load_task", PHASE_IMPORTS},
    {ENTRYPOINT, "_dispatch_execute", "dispatch_execute", PHASE_NONE},
    {ENTRYPOINT, "_dispatch_execute", "_output_deck", PHASE_UPLOAD},
    {ENTRYPOINT, "_dispatch_execute", NULL, PHASE_UPLOAD, AFTER_TASK},
    {BASE_TASK, "dispatch_execute", "_literal_map_to_python_input", PHASE_DOWNLOAD},
    {BASE_TASK, "dispatch_execute", "execute", PHASE_TASK},
    {BASE_TASK, "dispatch_execute", "wrapped", PHASE_TASK}, /* The `execute` of an async task. */
    {BASE_TASK, "dispatch_execute", "run_sync", PHASE_UPLOAD},
    {BASE_TASK, "dispatch_execute", "_write_decks", PHASE_UPLOAD},

    /* Flyte 2, whose coroutines are in sight only while they run. */
    {BUNDLE, "_atomic_download", NULL, PHASE_DOWNLOAD},
    {BUNDLE, "_extract_tar", NULL, PHASE_UNPACK},
    {"flyte/storage/_parallel_reader.py", NULL, NULL, PHASE_DOWNLOAD},
    {LOADER, "load_task", NULL, PHASE_IMPORTS},
    {LOADER, "load_pkl_task", NULL, PHASE_IMPORTS},
    {RUNNER, "convert_and_run", "convert_inputs_to_native", PHASE_DOWNLOAD},
    {RUNNER, "run_task", "execute", PHASE_TASK},
    {"flyte/_utils/asyncify.py", "_runner", NULL, PHASE_TASK, ANY_THREAD},
    {RUNNER, "convert_and_run", "convert_from_native_to_outputs", PHASE_UPLOAD},
    {RUNNER, "extract_download_run_upload", "upload_outputs", PHASE_UPLOAD},
    {RUNNER, "extract_download_run_upload", "upload_error", PHASE_UPLOAD},

    /* Our decorator has this thread while the task lasts, so one that only awaits is seen too. */
    {"sidelight/flyte/_publisher.py", "_accompany_task", NULL, PHASE_TASK, ANY_THREAD},
};

const char *phase_tracker_name(const struct phase_tracker *tracker)
{
    static const char *const names[] = {[PHASE_DOWNLOAD] = "download",
                                        [PHASE_UNPACK] = "unpack",
                                        [PHASE_IMPORTS] = "imports",
                                        [PHASE_TASK] = "task",
                                        [PHASE_UPLOAD] = "upload"};
    return names[tracker->phase];
}

/* From 3.11 a name is qualified. */
static bool is_function(const struct tables *tables, const struct frame *frame, const char *wanted)
{
    if (!wanted || !frame)
        return !wanted;
    const char *name = tables_string(tables, frame->name);
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, wanted) == 0;
}

static enum phase phase_of_call(const struct tables *tables, const struct frame *caller,
                                const struct frame *callee, bool is_main, bool after_task)
{
    const char *file = tables_string(tables, caller->file);
    if (*file != '<' && !strstr(file, "flyte"))
        return PHASE_NONE;
    for (const struct sign *sign = signs; sign < signs + ARRAY_LENGTH(signs); sign++)
        if ((is_main || sign->flags & ANY_THREAD) && (after_task || !(sign->flags & AFTER_TASK)) &&
            text_ends_with(file, sign->file) && is_function(tables, caller, sign->caller) &&
            is_function(tables, callee, sign->callee))
            return sign->phase;
    return PHASE_NONE;
}

/* The outermost sign decides: whatever the task itself calls is still the task. */
static enum phase phase_of_stack(const struct tables *tables, stack_id stack, bool is_main,
                                 bool after_task)
{
    enum phase outermost = PHASE_NONE;
    const struct frame *callee = NULL;
    for (; stack; stack = tables->stacks.items[stack].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
        if (frame->kind != FRAME_PYTHON)
            continue;
        enum phase phase = phase_of_call(tables, frame, callee, is_main, after_task);
        outermost = phase ? phase : outermost;
        callee = frame;
    }
    return outermost;
}

static enum phase phase_of_threads(const struct tables *tables, const struct subject *subject,
                                   bool after_task)
{
    enum phase latest = PHASE_NONE;
    VECTOR_EACH (thread, &subject->due) {
        const struct journal_thread *held = &(*thread)->journal;
        stack_id stack = held->open.kind == OBSERVED_STACK ? held->open.stack : held->timed.stack;
        bool is_main = (*thread)->tid == subject->process.pid;
        enum phase phase = phase_of_stack(tables, stack, is_main, after_task);
        latest = MAX(latest, phase);
    }
    return latest;
}

/* A process that has been forked looks like its parent, so the first to be seen keeps its part. */
static void cast(struct phase_tracker *tracker, struct subject *subject)
{
    if (subject->phase_descriptions == subject->descriptions || subject->state != SUBJECT_PYTHON)
        return;
    subject->phase_descriptions = subject->descriptions;
    if (tracker->executor)
        return;
    enum role role = role_of(&subject->process, NULL);
    if (role == ROLE_FLYTE_TASK)
        tracker->executor = subject->process.pid;
    else if (role == ROLE_LAUNCHER && !tracker->launcher &&
             strstr(subject->command, "pyflyte-fast-execute"))
        tracker->launcher = subject->process.pid;
}

static bool is_tar(const struct subject *subject)
{
    return subject->state != SUBJECT_ENDED && text_starts_with(subject->command, "tar ");
}

static enum phase find_phase(struct phase_tracker *tracker, const struct tables *tables,
                             struct family *family)
{
    enum phase phase = PHASE_NONE;
    pid_t leader = tracker->executor ? tracker->executor : tracker->launcher;
    bool after_task = tracker->phase >= PHASE_TASK;
    for (size_t i = 0; leader && i < family->subjects.count; i++) {
        const struct subject *subject = family->subjects.items[i];
        if (subject->process.pid == leader && subject->state == SUBJECT_PYTHON)
            phase = phase_of_threads(tables, subject, after_task);
        else if (subject->process.pid == leader && !after_task)
            tracker->executor = 0; /* Flyte 2 starts again below its wrapper. */
        else if (subject->parent == leader && !phase && tracker->phase && is_tar(subject))
            phase = PHASE_UNPACK;
    }
    return phase;
}

void phase_tracker_repeat(const struct phase_tracker *tracker, struct journal *journal)
{
    if (!tracker->phase || !journal->sink.event)
        return;
    struct tables *tables = journal->tables;
    labels_id attributes = tables_add_label(tables, 0, "name", phase_tracker_name(tracker));
    struct event event = {tracker->since - journal->start, journal->labels, attributes,
                          tables_add_string(tables, EVENT_PHASE)};
    journal->sink.event(journal->sink.context, &event);
}

void phase_tracker_tick(struct phase_tracker *tracker, struct journal *journal,
                        struct family *family, uint64_t now)
{
    if (tracker->phase == PHASE_UPLOAD)
        return;
    for (size_t i = 0; i < family->subjects.count; i++)
        cast(tracker, family->subjects.items[i]);
    enum phase phase = find_phase(tracker, journal->tables, family);
    if (!phase || phase == tracker->phase || (tracker->phase == PHASE_TASK && phase < PHASE_TASK))
        return;
    tracker->phase = phase;
    tracker->since = now;
    phase_tracker_repeat(tracker, journal);
}
