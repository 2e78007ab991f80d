/* sidelight watch: records a whole job that something else has started. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/job_folder.h"
#include "cli/message.h"
#include "target/exit_watch.h"

/* Once the targets have ended, for the processes below them that are dying too. */
#define STRAGGLER_PATIENCE (500 * MILLISECOND)

static const struct option_spec option_ready = {
    "ready-fd", 0, "N", "Once sampling has begun, write a line to this descriptor and close it",
    NULL};

struct watch {
    struct job_folder folder;
    int ready;
    bool ignores_hang_up; /* As under nohup. */

    size_t ended;      /* How many of the targets, from the first on. */
    int end_of_next;   /* Readable once the next has ended too; -1 on an old kernel. */
    uint64_t deadline; /* Once all have. */
};

static void watch_deinit(struct watch *watch)
{
    job_folder_deinit(&watch->folder);
    scope_close(&watch->end_of_next);
}

static bool parse_ready(struct watch *watch, const struct arguments *arguments, struct error *error)
{
    double number = -1;
    if (!arguments_number(arguments, &option_ready, 1, INT_MAX, &number, error))
        return false;
    watch->ready = (int)number;
    int flags = fcntl(watch->ready, F_GETFL);
    if (number < 0 || (number == watch->ready && flags >= 0 && (flags & O_ACCMODE) != O_RDONLY))
        return true;
    return error_set(error,
                     "--ready-fd cannot be \"%s\", which is not open for writing; pass us a "
                     "pipe's end under that number",
                     arguments_value(arguments, &option_ready));
}

static bool parse(struct watch *watch, const struct arguments *arguments, struct error *error)
{
    if (!job_folder_parse(&watch->folder, arguments, error) ||
        !parse_ready(watch, arguments, error))
        return false;
    struct sampling *sampling = &watch->folder.sampling;
    if (sampling->targets.program)
        return error_set(error, "watch starts no command; use `sidelight run -- %s`",
                         sampling->targets.program[0]);
    if (watch->folder.alloc.is_wanted && watch->ready < 0)
        return error_set(error,
                         "watch cannot put the library for --alloc into a running job; use "
                         "`sidelight run --alloc`, or `sidelight.profile(alloc=True)` in it");
    struct selector *selector = &sampling->targets.selector;
    selector->any_program |= selector_filters(selector);
    selector->whole_jobs = sampling->targets.subprocesses = sampling->outlasts_refusal = true;
    return true;
}

/* Until there is a session to take them, they wait; the search for targets looks for the ends. */
static void hold_signals(struct watch *watch)
{
    struct sigaction hang_up;
    sigaction(SIGHUP, NULL, &hang_up);
    watch->ignores_hang_up = hang_up.sa_handler == SIG_IGN;
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    sigaddset(&held, SIGUSR2);
    sigprocmask(SIG_BLOCK, &held, NULL);
}

static void say_ready(struct watch *watch)
{
    const struct alloc_folder *alloc = &watch->folder.alloc.folder;
    SCOPED_FREE char *line =
        alloc->path ? heap_format("%s\t%s\n", alloc->library, alloc->path) : heap_copy_string("\n");
    file_write(watch->ready, line, strlen(line));
    /* No file of ours may take the place of a standard stream. */
    SCOPED_CLOSE int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (watch->ready > STDERR_FILENO)
        close(watch->ready);
    else
        dup2(nothing, watch->ready);
    watch->ready = -1;
}

static bool is_alive(const struct target *target)
{
    struct error error;
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, target->pid, &error))
        return error.number != ESRCH;
    return proc_read_start_time(process.directory) == target->start_time &&
           process_is_alive(&process);
}

/* The job is over when the targets are, as under `run`: a daemon that it leaves does not keep us.
 */
static void follow_targets(struct watch *watch)
{
    const struct targets *targets = &watch->folder.sampling.targets;
    for (; watch->ended < targets->found.count; watch->ended++) {
        const struct target *target = &targets->found.items[watch->ended];
        if (watch->end_of_next < 0)
            watch->end_of_next = exit_watch_open(target->pid);
        if (is_alive(target))
            return;
        scope_close(&watch->end_of_next);
    }
    if (!watch->deadline)
        watch->deadline = clock_now() + STRAGGLER_PATIENCE;
}

/*
 * A job that has profiled a piece of its own code, and now stops us, says in this file how that
 * ended. It is removed, or it would speak for the next recording too.
 */
static const char *take_code_outcome(const struct watch *watch)
{
    static const char *const kinds[] = {"returned", "raised"};
    SCOPED_CLOSE int folder = job_folder_open(&watch->folder);
    const struct place place = {folder, ".outcome"};
    SCOPED_CLOSE int file = place_open_regular(&place, O_RDONLY);
    char word[16] = "";
    if (file < 0 || file_read(file, word, sizeof word - 1) < 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        if (strcmp(word, kinds[i]) == 0) {
            unlinkat(folder, place.name, 0);
            return kinds[i];
        }
    }
    return NULL;
}

static void report_so_far(const struct watch *watch)
{
    struct error error;
    if (!job_folder_report(&watch->folder, &error))
        message_print("warning: %s", error.message);
}

static void await_end(struct watch *watch, struct session *session)
{
    bool report_is_due = false;
    for (follow_targets(watch); !watch->deadline || clock_now() < watch->deadline;) {
        bool began = atomic_load(&session->recorder.has_ticked);
        if (began && watch->ready >= 0)
            say_ready(watch);
        if (began && report_is_due) {
            report_so_far(watch);
            report_is_due = false;
        }
        uint64_t timeout = !began ? MILLISECOND : watch->deadline ? 50 * MILLISECOND : NO_DEADLINE;
        int signal = 0;
        enum session_event event = session_wait(session, timeout, watch->end_of_next, &signal);
        follow_targets(watch);
        if (event == SESSION_OVER ||
            (session_is_farewell(signal) && !(signal == SIGHUP && watch->ignores_hang_up)))
            break;
        if (signal == SIGTSTP)
            raise(SIGSTOP);
        report_is_due |= signal == SIGUSR2;
    }
    session->job_ended |= watch->deadline != 0;
}

static int run_watch(const struct arguments *arguments)
{
    SCOPED(watch_deinit) struct watch watch = {.end_of_next = -1};
    struct job_folder *folder = &watch.folder;
    struct error error;
    if (!parse(&watch, arguments, &error))
        return message_usage(&error);
    hold_signals(&watch);
    if (!job_folder_check(folder, &error) || !sampling_check_engine(&folder->sampling, &error))
        return message_failure(&error);
    /* A sidecar is restarted when its job has ended, and then stopped. That is no failure. */
    int status = sampling_find(&folder->sampling);
    if (status != EXIT_DONE)
        return folder->sampling.targets.was_stopped ? EXIT_DONE : status;

    SCOPED(session_destroy)
    struct session *session = session_create(&folder->sampling, NULL, &error);
    if (!session || !job_folder_create(folder, &error))
        return message_failure(&error);
    if (alloc_options_prepare(&folder->alloc, &session->recorder.options, folder->path))
        alloc_folder_claim(&folder->alloc.folder);
    if (!job_folder_start(folder, session, &error))
        return message_failure(&error);
    take_code_outcome(&watch); /* Of a watcher that was killed. */
    await_end(&watch, session);
    session->recorder.journal.code_outcome = take_code_outcome(&watch);
    if (!session_finish(session, &error))
        status = message_failure(&error);
    job_folder_stop(folder, &session);
    if (!job_folder_conclude(folder, &error) && status == EXIT_DONE)
        status = message_failure(&error);
    return status;
}

const struct command command_watch = {
    .name = "watch",
    .summary = "Record all of a job that something else has started",
    .usage = "[OPTIONS] [TARGET]",
    .description =
        "Records the target and every process below it, as `run` does, until the target\n"
        "ends or SIGINT or SIGTERM comes. DIR/profile.slr is written as the job goes, and\n"
        "DIR/report.html and DIR/summary.json at the end and at each SIGUSR2.\n"
        "\n"
        "The target may be any program. A launcher is recorded along with its job.\n"
        "\n"
        "In DIR, %h is the host, %p the pid, %j the job, %r the rank and %t the time.\n",
    .examples = "# From a sidecar that starts before its Flyte task\n"
                "sidelight watch --flyte --wait -o /profiles/%j\n"
                "# The rest of a long job, beside it\n"
                "sidelight watch -p 1234 -o out\n",
    .options = (const struct option_spec *const[]){TARGET_OPTIONS, JOB_FOLDER_OPTIONS,
                                                   &option_ready, NULL},
    .run = run_watch,
};
