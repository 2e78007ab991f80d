#include "cli/targets.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "base/scope.h"
#include "cli/launch/launch.h"
#include "cli/message.h"
#include "cli/process_table.h"
#include "cli/target_search.h"

/* A pause between looks is at least this long, and this many times as long as the last look. */
#define SHORTEST_PAUSE (20 * MILLISECOND)
#define PAUSE_FACTOR 30

/* Ranks start one after another. They are all there once none has been added for this long. */
#define RANK_PATIENCE (500 * MILLISECOND)

/* For a launched program to get past its interpreter's start. */
#define HEAD_START SECOND

enum {
    PIDS_SHOWN = 8,
    WARNINGS_SHOWN = 3
};

static struct resident *resident_at(const struct targets *targets, size_t index)
{
    return census_find(&targets->census, targets->found.items[index].pid);
}

/* Returns false if told to stop. As a container's pid 1 we would not get these signals otherwise.
 */
static bool pause_for(uint64_t nanoseconds)
{
    sigset_t farewells;
    sigset_t before;
    sigemptyset(&farewells);
    sigaddset(&farewells, SIGINT);
    sigaddset(&farewells, SIGTERM);
    sigprocmask(SIG_BLOCK, &farewells, &before);
    struct timespec time = clock_timespec(nanoseconds);
    bool told = sigtimedwait(&farewells, NULL, &time) > 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return !told;
}

static bool has_ranks(const struct targets *targets)
{
    const struct resident *first = resident_at(targets, 0);
    return first && first->identity.values[IDENTITY_RANK];
}

/* The number of a pid that is reused means nothing, so the launchers must stay the same too. */
static bool check_launchers(const struct targets *targets, struct map *starts, struct error *error)
{
    VECTOR_EACH (pid, &targets->selector.pids) {
        /* There is no census once a script has become the job itself. */
        struct error ignored;
        SCOPED(process_deinit) struct process launcher;
        uint32_t start = process_init(&launcher, *pid, &ignored)
                             ? (uint32_t)proc_read_start_time(launcher.directory) | 1U << 31
                             : 0;
        uint32_t first = map_get(starts, (uint64_t)*pid);
        if (first && first != start)
            return error_set(error,
                             "process %d has ended before there was a job below it; wait "
                             "for the job itself, with --match or no target",
                             *pid);
        if (start)
            map_set(starts, (uint64_t)*pid, start);
    }
    return true;
}

static enum search_result await_targets(struct targets *targets, struct error *error)
{
    SCOPED(map_deinit) struct map starts = {0};
    SCOPED(buffer_deinit) struct buffer sought = {0};
    selector_describe(&targets->selector, &sought);
    uint64_t deadline = targets->patience ? clock_now() + targets->patience : NO_DEADLINE;
    bool warned = false;
    for (size_t looks = 0, ranks = 0;; looks++) {
        uint64_t began = clock_now();
        enum search_result result = target_search(targets, error);
        uint64_t now = clock_now();
        if (!check_launchers(targets, &starts, error))
            return SEARCH_FAILED;
        bool grows = result == SEARCH_FOUND && has_ranks(targets) && targets->found.count > ranks;
        if ((result != SEARCH_NOTHING && !grows) || now >= deadline)
            return result;
        if (!looks && !grows)
            message_print("waiting for a %s", buffer_string(&sought));
        const struct error *refusal = warned || grows ? NULL : target_search_refusal(targets);
        if (refusal)
            message_print("warning: it may be there, but we %s", refusal->message);
        warned |= refusal != NULL;
        ranks = targets->found.count;
        uint64_t pause = grows ? RANK_PATIENCE : MAX(SHORTEST_PAUSE, PAUSE_FACTOR * (now - began));
        if (!pause_for(MIN(pause, deadline - now))) {
            targets->was_stopped = true;
            error_set(error, "stopped waiting for a %s", buffer_string(&sought));
            return SEARCH_FAILED;
        }
    }
}

static bool has_python_below(struct census *census, struct resident *resident)
{
    for (struct resident *below = resident + 1; below < resident->end; below++)
        if (census_examine(census, below) && below->runtime.kind == RUNTIME_PYTHON)
            return true;
    return false;
}

static void notice_workers(struct targets *targets)
{
    for (size_t i = 0; i < targets->found.count && targets->takes_workers; i++) {
        struct resident *resident = resident_at(targets, i);
        targets->has_workers |= resident && has_python_below(&targets->census, resident);
    }
}

static bool was_named(const struct targets *targets, pid_t pid)
{
    VECTOR_EACH (named, &targets->selector.pids)
        if (*named == pid)
            return true;
    return false;
}

/* Attaching excuses a process where there are more than were typed, so look at those here. */
static bool check_named(struct targets *targets, struct error *error)
{
    const struct selector *selector = &targets->selector;
    if (targets->found.count <= selector->pids.count || selector_filters(selector) || selector->all)
        return true;
    VECTOR_EACH (target, &targets->found) {
        if (!was_named(targets, target->pid))
            continue;
        SCOPED(process_deinit) struct process process;
        if (!process_init(&process, target->pid, error) || !process_open_memory(&process, error))
            return false;
        struct resident *resident = census_find(&targets->census, target->pid);
        if (!resident ||
            !(census_examine_named(&targets->census, resident) || selector->any_program))
            return error_set(error,
                             "cannot profile process %d: it is not CPython, and has no job below "
                             "it; leave out that pid, or add --native",
                             target->pid);
        if (resident->runtime.problem) {
            *error = *resident->runtime.problem;
            return false;
        }
    }
    return true;
}

static void announce(const struct targets *targets)
{
    SCOPED(buffer_deinit) struct buffer pids = {0};
    const struct resident *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < targets->found.count; i++) {
        const struct resident *resident = resident_at(targets, i);
        if (!resident || !(resident->runtime.kind || resident->described) ||
            was_named(targets, resident->pid))
            continue;
        if (count++ < PIDS_SHOWN)
            buffer_format(&pids, "%s%d", first ? ", " : "", resident->pid);
        first = first ? first : resident;
    }
    if (!first)
        return;
    SCOPED(buffer_deinit) struct buffer reason = {0};
    const pid_list *named = &targets->selector.pids;
    if (named->count == 1 && !selector_filters(&targets->selector) && !targets->selector.all)
        buffer_format(&reason, "process %d is a launcher, so ", named->items[0]);
    message_print("%staking process%s %s%s (%.100s%s)", buffer_string(&reason),
                  count > 1 ? "es" : "", buffer_string(&pids),
                  count > PIDS_SHOWN ? " and more" : "", first->command, count > 1 ? ", ..." : "");
}

/* One process that we may not read does not fail the rest. If all are such, attaching says so. */
static void warn_of_refusals(const struct targets *targets)
{
    resident_list refused = {0};
    for (size_t i = 0; i < targets->found.count; i++)
        if (resident_at(targets, i) && resident_at(targets, i)->runtime.problem)
            VECTOR_PUSH(&refused, resident_at(targets, i));
    size_t count = refused.count < targets->found.count ? refused.count : 0;
    for (size_t i = 0; i < MIN(count, WARNINGS_SHOWN); i++)
        message_warn(refused.items[i]->runtime.problem->message);
    if (count > WARNINGS_SHOWN)
        message_print("warning: left out %zu more, which `sidelight ps` marks with (!)",
                      count - WARNINGS_SHOWN);
    VECTOR_DEINIT(&refused);
}

static int report_ambiguity(struct targets *targets)
{
    resident_list jobs = {0}; /* The first process of each. */
    bool in_slurm = false;
    for (size_t i = 0; i < targets->found.count; i++) {
        struct resident *resident = resident_at(targets, i);
        size_t job = 0;
        while (job < jobs.count && !selection_are_one_job(jobs.items[job], resident))
            job++;
        if (job == jobs.count)
            VECTOR_PUSH(&jobs, resident);
        in_slurm |= resident->identity.values[IDENTITY_NODE] != NULL;
    }
    /* One job can be in two containers, each of which --container could mean. */
    message_print("found %zu jobs where one was meant; choose with %s-p PID or --match REGEX, or "
                  "take them all with --all",
                  jobs.count > 1 ? jobs.count : targets->found.count,
                  in_slurm ? "--slurm-job JOB, " : "");
    VECTOR_DEINIT(&jobs);
    SCOPED(process_table_deinit) struct process_table table = {0};
    for (size_t i = 0; i < targets->found.count; i++)
        process_table_add(&table, resident_at(targets, i));
    process_table_measure(&table);
    process_table_print(&table, stderr);
    return EXIT_USAGE;
}

int targets_find(struct targets *targets)
{
    struct error error;
    enum search_result result =
        targets->waits ? await_targets(targets, &error) : target_search(targets, &error);
    const struct selector *selector = &targets->selector;
    if (result == SEARCH_AMBIGUOUS)
        return report_ambiguity(targets);
    if (result == SEARCH_NOTHING) {
        bool asked = targets->waits || selector_filters(selector) || selector->pids.count;
        if (!asked && targets->use == TARGETS_TO_LIST)
            return EXIT_DONE;
        target_search_explain(targets, &error);
        if (targets->patience)
            error_wrap(&error, "after waiting %.10g s", clock_seconds(targets->patience));
    }
    if (result != SEARCH_FOUND && targets->use == TARGETS_TO_EXAMINE) {
        targets->found.count = 0;
        targets->absence = error;
        return EXIT_DONE;
    }
    if (result == SEARCH_NOTHING && targets->is_gathered && !target_search_refusal(targets)) {
        message_failure(&error);
        return EXIT_NOTHING;
    }
    bool samples = targets->use == TARGETS_TO_SAMPLE;
    if (result != SEARCH_FOUND || (samples && !check_named(targets, &error)))
        return message_failure(&error);
    if (samples)
        notice_workers(targets);
    if (targets->use != TARGETS_TO_LIST && !targets->is_gathered)
        announce(targets);
    if (samples)
        warn_of_refusals(targets);
    return EXIT_DONE;
}

struct visitor {
    struct targets *targets;
    int (*visit)(void *context);
    void *context;
};

static void visit_launched(void *context, const struct launch *launch)
{
    const struct visitor *visitor = context;
    struct targets *targets = visitor->targets;
    if (launch->start_failure || !launch->job)
        return;
    /* The keeper takes in the job's orphans, so everything that the program starts is below it. */
    VECTOR_PUSH(&targets->selector.pids, launch->keeper);
    targets->selector.all = targets->waits = true;
    struct error error;
    for (uint64_t due = NO_DEADLINE;
         launch_status(launch) < 0 && getppid() == launch->supervisor;) {
        uint64_t began = clock_now();
        if ((due == NO_DEADLINE || began >= due) &&
            target_search(targets, &error) == SEARCH_FOUND) {
            if (began >= due) {
                visitor->visit(visitor->context);
                return;
            }
            due = began + HEAD_START;
        }
        uint64_t now = clock_now();
        clock_sleep_until(now + MAX(SHORTEST_PAUSE, PAUSE_FACTOR * (now - began)));
    }
    message_print("the command ended before it had run Python for a second; `sidelight run --` "
                  "records a job of any length");
}

int targets_visit(struct targets *targets, int (*visit)(void *context), void *context)
{
    if (!targets->program) {
        int status = targets_find(targets);
        return status == EXIT_DONE ? visit(context) : status;
    }
    struct launch_options options = {.program = targets->program, .captured_output = -1};
    return launch_run(&options, visit_launched, &(struct visitor){targets, visit, context});
}
