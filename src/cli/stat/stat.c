/* sidelight stat: counts a job's events over an interval. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/output.h"
#include "cli/output_name.h"
#include "cli/session.h"
#include "cli/stat/writers.h"
#include "target/command_line.h"
#include "target/exit_watch.h"
#include "target/permission/probes.h"
#include "target/sight.h"

#define LONGEST_DURATION_SECONDS 1e9

/* A pause between looks is at least this long, and this many times as long as the last look. */
#define SHORTEST_PAUSE (50 * MILLISECOND)
#define PAUSE_FACTOR 50

#define DEFAULT_EVENTS                                                                             \
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,"         \
    "branch-misses"

static const struct option_spec option_event = {
    "event", 'e', "EVENTS",
    "What to count, with commas between; :u or :k after one means user space or the kernel alone. "
    "Besides perf's aliases and codes such as r01c2",
    perf_event_name_at};
static const struct option_spec option_duration = {
    "duration", 'd', "SECONDS", "Stop after this long; unlimited by default", NULL};
static const struct option_spec option_file = {"output", 'o', "FILE",
                                               "Where to write; - is standard output", NULL};
static const struct option_spec option_json = {"json", 'j', NULL, "Write JSON", NULL};

struct counting {
    struct sampling sampling;
    perf_event_list events;
    uint64_t duration; /* 0 for no limit. */
    bool as_json;
    struct output output;
    int signals;
    struct stat_result result;
    size_t warnings_shown;
};

static void counting_deinit(struct counting *counting)
{
    sampling_deinit(&counting->sampling);
    VECTOR_DEINIT(&counting->events);
    output_deinit(&counting->output);
    scope_close(&counting->signals);
    VECTOR_EACH (target, &counting->result.targets) {
        free(target->command);
        identity_deinit(&target->identity);
    }
    VECTOR_DEINIT(&counting->result.targets);
    tally_deinit(&counting->result.tally);
}

static bool parse(struct counting *counting, const struct arguments *arguments, struct error *error)
{
    counting->as_json = arguments_count(arguments, &option_json);
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_event &&
            !perf_events_parse(&counting->events, given->value, error))
            return false;
    const char *limit = arguments_value(arguments, &option_duration);
    double seconds = 0;
    if (limit && strcmp(limit, "unlimited") != 0 &&
        !arguments_number(arguments, &option_duration, 0.001, LONGEST_DURATION_SECONDS, &seconds,
                          error))
        return false;
    counting->duration = (uint64_t)(seconds * (double)SECOND);
    return (counting->events.count ||
            perf_events_parse(&counting->events, DEFAULT_EVENTS, error)) &&
           targets_parse(&counting->sampling.targets, TARGETS_TO_EXAMINE, arguments, error);
}

/* A launched job's output may be data, which a table would spoil. */
static bool open_output(struct counting *counting, const char *pattern, struct error *error)
{
    if (!pattern && counting->sampling.targets.program && !counting->as_json)
        return true;
    SCOPED_FREE char *path = output_name_expand(pattern ? pattern : "-", &counting->sampling);
    return output_open(&counting->output, path, error);
}

/* `start_time` is 0 if it is not known yet. `words` stand for its command line, unless NULL. */
static bool add_target(struct stat_result *result, pid_t pid, uint64_t start_time,
                       char *const *words, struct error *error)
{
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, pid, error))
        return false;
    uint64_t actual = proc_read_start_time(process.directory);
    if (start_time && start_time != actual)
        return error_set(error, "cannot count process %d: it has just exited", pid);
    VECTOR_EACH (known, &result->targets)
        if (known->pid == process.pid)
            return true;
    struct stat_target target = {process.pid, words ? command_line_from_words(words)
                                                    : command_line_of(&process, true)};
    identity_read(&target.identity, &process);
    VECTOR_PUSH(&result->targets, target);
    accounts_add(&result->tally.accounts, process.pid, actual);
    return true;
}

/* One of another user's must not cost all the rest their perf events. */
static void leave_out_refusers(struct targets *targets, struct tally *tally)
{
    size_t kept = 0;
    pid_t refuser = 0;
    VECTOR_EACH (target, &targets->found) {
        if (perf_is_refused(target->pid))
            refuser = target->pid;
        else
            targets->found.items[kept++] = *target;
    }
    if (!kept || !refuser)
        return;
    struct error error;
    size_t others = targets->found.count - kept - 1;
    if (others)
        error_set(&error, "left out process %d and %zu more that we may not count", refuser,
                  others);
    else
        error_set(&error, "left out process %d, which we may not count", refuser);
    probe_advise(refuser, MEANS_PERF, &error);
    tally_warn(tally, "%s", error.message);
    targets->found.count = kept;
}

static bool add_found(struct counting *counting, struct error *error)
{
    struct targets *targets = &counting->sampling.targets;
    struct stat_result *result = &counting->result;
    const struct selector *selector = &targets->selector;
    if (!targets->found.count) {
        *error = targets->absence;
        return false;
    }
    result->tally.accounts.follows_children = targets->subprocesses || targets->takes_workers;
    bool are_named = selector->pids.count && !selector_filters(selector) && !selector->all;
    if (!are_named)
        leave_out_refusers(targets, &result->tally);
    /* Of those that we found, one is enough. */
    VECTOR_EACH (target, &targets->found)
        add_target(result, target->pid, target->start_time, NULL, error);
    /* Any program can be counted, so one that passes for a launcher is, beside the job below it. */
    for (size_t i = 0; are_named && i < selector->pids.count; i++)
        if (!add_target(result, selector->pids.items[i], 0, NULL, error))
            return false;
    return result->targets.count;
}

static void begin(struct counting *counting, bool at_exec)
{
    /* They are blocked from here on. One that we were started deaf to, as by nohup, stays so. */
    sigset_t farewells;
    sigemptyset(&farewells);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (session_is_farewell(number) && sigaction(number, NULL, &action) == 0 &&
            (number != SIGHUP || action.sa_handler != SIG_IGN))
            sigaddset(&farewells, number);
    }
    counting->signals = signalfd(-1, &farewells, SFD_CLOEXEC);
    if (counting->signals >= 0)
        sigprocmask(SIG_BLOCK, &farewells, NULL);
    tally_begin(&counting->result.tally, &counting->events, at_exec);
}

static void print_warnings(struct counting *counting)
{
    const struct tally *tally = &counting->result.tally;
    while (counting->warnings_shown < tally->warnings.count)
        message_print("warning: %s", tally->warnings.items[counting->warnings_shown++]);
}

static enum stat_end wait_for_end(struct counting *counting, const struct launch *launch)
{
    struct tally *tally = &counting->result.tally;
    uint64_t deadline = counting->duration ? tally->began + counting->duration : NO_DEADLINE;
    int keeper_pipe = launch ? launch->keeper_pipe : -1;
    for (uint64_t pause = SHORTEST_PAUSE;;) {
        pid_t living = accounts_living(&tally->accounts);
        if (keeper_pipe >= 0 ? launch_status(launch) >= 0 : !living)
            return STAT_END_EXIT;
        if (launch && getppid() != launch->supervisor)
            return STAT_END_SIGNAL;
        uint64_t now = clock_now();
        if (now >= deadline)
            return STAT_END_DURATION;

        /* The watch only wakes us. Whether the process has ended is for the accounts to say. */
        SCOPED_CLOSE int watch = keeper_pipe < 0 ? exit_watch_open(living) : -1;
        struct pollfd waits[] = {
            {counting->signals, POLLIN}, {keeper_pipe, POLLIN}, {watch, POLLIN}};
        struct timespec timeout = clock_timespec(MIN(pause, deadline - now));
        if (keeper_pipe >= 0 || watch >= 0 || errno != ESRCH)
            ppoll(waits, ARRAY_LENGTH(waits), &timeout, NULL);
        if (waits[0].revents)
            return STAT_END_SIGNAL;
        if (waits[1].revents && launch && launch_status(launch) < 0)
            keeper_pipe = -1; /* The keeper was killed, and the job goes on. */
        now = clock_now();
        if (!waits[1].revents && now < deadline)
            tally_look(tally);
        pause = MAX(SHORTEST_PAUSE, PAUSE_FACTOR * (clock_now() - now));
    }
}

static int count_and_write(struct counting *counting, const struct launch *launch)
{
    struct stat_result *result = &counting->result;
    result->end = wait_for_end(counting, launch);
    bool has_status = launch && launch_status(launch) >= 0;
    tally_finish(&result->tally, launch ? launch->job : 0,
                 has_status ? launch_usage(launch) : NULL);
    print_warnings(counting);
    FILE *stream = counting->output.stream ? counting->output.stream : stderr;
    if (counting->as_json)
        stat_write_json(result, stream);
    else
        stat_write_text(result, stream);
    struct error error;
    if (counting->output.stream && !output_commit(&counting->output, &error))
        return message_failure(&error);
    return EXIT_DONE;
}

static void begin_launched(void *context, pid_t job)
{
    struct counting *counting = context;
    struct stat_result *result = &counting->result;
    struct error error;
    if (!sight_check(&error) ||
        !add_target(result, job, 0, counting->sampling.targets.program, &error)) {
        message_print("warning: the job runs uncounted: %s", error.message);
        return;
    }
    result->tally.accounts.follows_children = true;
    begin(counting, true);
}

static void count_launched(void *context, const struct launch *launch)
{
    struct counting *counting = context;
    if (launch->start_failure || !counting->result.targets.count)
        return;
    counting->result.tally.accounts.adopter = launch->keeper;
    print_warnings(counting);
    count_and_write(counting, launch);
    if (counting->result.end == STAT_END_DURATION && launch_status(launch) < 0)
        message_print("waiting for the command to end");
}

static int run_stat(const struct arguments *arguments)
{
    SCOPED(counting_deinit) struct counting counting = {.signals = -1};
    struct error error;
    if (!parse(&counting, arguments, &error))
        return message_usage(&error);
    int status = sampling_find(&counting.sampling);
    if (status != EXIT_DONE)
        return status;
    char **program = counting.sampling.targets.program;
    if ((!program && !add_found(&counting, &error)) ||
        !open_output(&counting, arguments_value(arguments, &option_file), &error))
        return message_failure(&error);
    if (program) {
        struct launch_options options = {.program = program,
                                         .signals_stop_recorder = true,
                                         .captured_output = -1,
                                         .reads_no_memory = true,
                                         .before_exec = begin_launched};
        return launch_run(&options, count_launched, &counting);
    }

    begin(&counting, false);
    const struct tally *tally = &counting.result.tally;
    print_warnings(&counting);
    if (!counting.duration)
        message_print("counting %zu thread%s until the job ends; Ctrl-C stops", tally->thread_count,
                      tally->thread_count == 1 ? "" : "s");
    return count_and_write(&counting, NULL);
}

const struct command command_stat = {
    .name = "stat",
    .summary = "Count CPU time, faults, switches and cycles, and show CPU throttling",
    .usage = "[OPTIONS] [TARGET | -- COMMAND]",
    .description =
        "Counts events as perf stat does, until -d runs out, the job ends or Ctrl-C, and\n"
        "shows how often the job's cgroup reached its CPU limit meanwhile. Any program\n"
        "can be counted, by -p or as a command. Where perf is refused, CPU time, faults\n"
        "and switches come from /proc.\n"
        "\n"
        "A command is counted from its exec, with all its descendants, and its exit\n"
        "status is ours. Its table goes to standard error, and JSON to standard output.\n",
    .examples = "# Is the job in sight short of CPU?\n"
                "sidelight stat -d 10\n"
                "# A whole run\n"
                "sidelight stat -- python job.py\n"
                "# Chosen events of a process and its children, for a script\n"
                "sidelight stat -p 1234 -s -d 5 -e cycles:u,instructions:u,major-faults --json\n",
    .options =
        (const struct option_spec *const[]){TARGET_OPTIONS, &option_subprocesses, &option_event,
                                            &option_duration, &option_json, &option_file, NULL},
    .takes_program = true,
    .run = run_stat,
};
