#include "cli/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/message.h"
#include "target/exit_watch.h"
#include "target/sight.h"

#define LONGEST_WAIT SECOND
#define NAP (250 * MILLISECOND)

/* A process leaves /proc's list of the living a moment before its parent is told. */
#define STATUS_PATIENCE (2 * SECOND)

enum {
    STUCK_NAPS = 12, /* In a row, in which the sampling thread has not run at all. */
    MOST_NAPS = 80,
};

static bool adopt_job(struct session *session, const struct sampling *sampling, struct error *error)
{
    /* With no pids, this only lifts our limits. The job may be over already, which is no fault. */
    struct family *family = &session->recorder.family;
    struct error ignored;
    if (!sight_check(error) || !sampling_attach(sampling, family, error))
        return false;
    family->adopter = session->launch->keeper;
    session->job_ended = !family_add(family, session->launch->job, 0, &ignored);
    return true;
}

static bool session_init(struct session *session, const struct sampling *sampling,
                         const struct launch *launch, struct error *error)
{
    *session = (struct session){.launch = launch,
                                .finished_event = -1,
                                .signals = -1,
                                .exit_watch = -1,
                                .first_directory = -1};
    if (!recorder_init(&session->recorder, &sampling->recorder, error))
        return false;
    struct family *family = &session->recorder.family;
    if (!(launch ? adopt_job(session, sampling, error) : sampling_attach(sampling, family, error)))
        return false;
    recorder_serve_jvms(&session->recorder);
    sampling_announce(sampling, &session->recorder.engines);
    VECTOR_EACH (subject, &family->subjects)
        if ((*subject)->state == SUBJECT_JAVA && !(*subject)->jvm)
            message_warn((*subject)->problem.message);
    if (!launch && family->subjects.count) {
        const struct process *first = &family->subjects.items[0]->process;
        session->exit_watch = exit_watch_open(first->pid);
        session->first_directory = fcntl(first->directory, F_DUPFD_CLOEXEC, 0);
    }

    /* Those that report a fault of ours must still end us. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP};
    sigset_t handled;
    sigfillset(&handled);
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++)
        sigdelset(&handled, faults[i]);
    sigprocmask(SIG_SETMASK, &handled, NULL);
    session->signals = signalfd(-1, &handled, SFD_CLOEXEC);
    session->finished_event = eventfd(0, EFD_CLOEXEC);
    if (session->signals >= 0 && session->finished_event >= 0)
        return true;
    error_set_errno(error, errno, "cannot start sampling");
    return error_advise(error, "raise `ulimit -n`");
}

struct session *session_create(const struct sampling *sampling, const struct launch *launch,
                               struct error *error)
{
    struct session *session = heap_allocate(1, sizeof *session);
    if (!session_init(session, sampling, launch, error))
        session_destroy(&session);
    return session;
}

void session_destroy(struct session **pointer)
{
    struct session *session = *pointer;
    if (!session || session->running)
        return;
    slr_writer_destroy(session->writer);
    recorder_deinit(&session->recorder);
    scope_close(&session->finished_event);
    scope_close(&session->signals);
    scope_close(&session->exit_watch);
    scope_close(&session->first_directory);
    free(session);
    *pointer = NULL;
}

static void *run_recorder(void *argument)
{
    struct session *session = argument;
    session->end = recorder_run(&session->recorder, session->output, &session->error);
    eventfd_write(session->finished_event, 1);
    return NULL;
}

bool session_start(struct session *session, struct recorder_output output, struct error *error)
{
    session->output = output;
    session->began = clock_now();
    int failure = pthread_create(&session->thread, NULL, run_recorder, session);
    session->running = !failure;
    if (!failure)
        return true;
    error_set_errno(error, failure, "cannot start the sampling thread");
    return error_advise(error, "raise the limit on processes");
}

static bool flush_file(void *writer, struct error *error)
{
    return slr_writer_flush(writer, error) ||
           error_advise(error, "free some space, or choose another path with -o");
}

static void end_file_segment(void *writer)
{
    slr_writer_end_segment(writer);
}

void session_print_verdict(const char *verdict)
{
    for (const char *line = verdict; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        message_offer("%.*s", length, line);
        line += length;
    }
}

static void tell_verdict(void *context, const char *verdict)
{
    const struct session *session = context;
    session_print_verdict(verdict);
    if (session->keep_verdict)
        session->keep_verdict(session->verdict_keeper, verdict);
}

/* Whoever has been told that the job runs unprofiled needs no second warning. */
static void warn_of_disk(void *context, const struct error *error)
{
    struct session *session = context;
    if (!atomic_exchange(&session->has_lost_disk, true) &&
        !(session->launch && session->launch->refused))
        message_offer("warning: %s", error->message);
}

static bool file_segment_is_full(void *writer)
{
    return slr_writer_is_full(writer);
}

static bool start_writer(struct session *session, struct error *error)
{
    struct recorder_output output = {slr_writer_sink(session->writer),
                                     flush_file,
                                     end_file_segment,
                                     .is_full = file_segment_is_full,
                                     .alarm = tell_verdict,
                                     .complain = session->outlasts_disk ? warn_of_disk : NULL,
                                     .alarm_context = session};
    if (allocation_wishes_are_exact(session->recorder.options.allocations))
        slr_writer_compress_harder(session->writer);
    return session_start(session, output, error);
}

bool session_start_into(struct session *session, struct slr_destination destination,
                        const char *name, struct error *error)
{
    session->writer = slr_writer_create_for(destination, name, &session->recorder.tables);
    return start_writer(session, error);
}

bool session_start_file(struct session *session, int descriptor, const char *name,
                        struct error *error)
{
    session->writer = slr_writer_create(descriptor, name, &session->recorder.tables, error);
    if (!session->writer)
        return error_advise(error, "free some space, or choose another path with -o");
    return start_writer(session, error);
}

bool session_is_farewell(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

static bool is_over(const struct session *session)
{
    const struct launch *launch = session->launch;
    uint64_t duration = session->recorder.options.duration;
    return (launch && (launch_status(launch) >= 0 || getppid() != launch->supervisor)) ||
           (duration && clock_now() > session->began + duration + LONGEST_WAIT);
}

enum session_event session_wait(struct session *session, uint64_t timeout, int input, int *signal)
{
    message_catch_up();
    if (is_over(session))
        return SESSION_OVER;
    /* The keeper is our child, so its end, and with it the job's, comes as SIGCHLD. */
    struct pollfd waits[] = {
        {session->finished_event, POLLIN, 0}, {session->signals, POLLIN, 0}, {input, POLLIN, 0}};
    struct timespec time = clock_timespec(MIN(timeout, LONGEST_WAIT));
    ppoll(waits, ARRAY_LENGTH(waits), &time, NULL);
    if (waits[0].revents || is_over(session))
        return SESSION_OVER;
    struct signalfd_siginfo received;
    if (waits[1].revents && read(session->signals, &received, sizeof received) == sizeof received) {
        *signal = (int)received.ssi_signo;
        return SESSION_SIGNAL;
    }
    return waits[2].revents ? SESSION_INPUT : SESSION_TIMEOUT;
}

static bool await(int descriptor, uint64_t timeout)
{
    struct timespec time = clock_timespec(timeout);
    return ppoll(&(struct pollfd){descriptor, POLLIN, 0}, 1, &time, NULL) > 0;
}

/* Under a CPU limit, or on a crowded machine, it may be slow without being stuck. */
static bool await_recorder(const struct session *session, struct error *error)
{
    clockid_t clock;
    bool has_clock = pthread_getcpuclockid(session->thread, &clock) == 0;
    uint64_t used = 0;
    for (int naps = 0, still = 0; !await(session->finished_event, NAP); naps++) {
        struct timespec time = {0};
        if (has_clock)
            clock_gettime(clock, &time);
        still = clock_nanoseconds(time) == used ? still + 1 : 0;
        used = clock_nanoseconds(time);
        if (still == STUCK_NAPS)
            return error_set(error, "sampling is stuck in the kernel, so the profile ends early; "
                                    "the job may be waiting for a disk, a network file system or "
                                    "swap");
        if (naps == MOST_NAPS)
            return error_set(error,
                             "sampling had not finished %g s after its end, so the profile ends "
                             "early; give Sidelight more CPU time, or lower --rate",
                             clock_seconds(MOST_NAPS * NAP));
    }
    return true;
}

bool session_finish(struct session *session, struct error *error)
{
    recorder_stop(&session->recorder);
    session->stuck = !await_recorder(session, error);
    if (session->stuck)
        return false;
    pthread_join(session->thread, NULL);
    session->running = false;
    if (session->recorder.tasks.refusal.message[0])
        message_print("%s", session->recorder.tasks.refusal.message);
    if (session->recorder.warning.message[0])
        message_warn(session->recorder.warning.message);
    if (session->recorder.memory.alarm.warning.message[0])
        message_warn(session->recorder.memory.alarm.warning.message);
    if (session->recorder.allocations.warning.message[0])
        message_warn(session->recorder.allocations.warning.message);
    const struct family *family = &session->recorder.family;
    if (family->has_had_threads && family->refusal.message[0])
        message_warn(family->refusal.message);
    if (session->end == RECORDER_FAILED) {
        *error = session->error;
        return false;
    }

    session->job_ended |= session->end == RECORDER_JOB_ENDED;
    int status = -1;
    if (session->launch) {
        await(session->launch->keeper_pipe, session->job_ended ? STATUS_PATIENCE : 0);
        status = launch_status(session->launch);
        session->job_ended |= status >= 0;
    } else if (session->job_ended) {
        status = exit_watch_status(session->exit_watch, session->first_directory);
    }
    return recorder_finish(&session->recorder, session->job_ended, status, error);
}

bool session_found_python(const struct session *session, struct error *error)
{
    const struct family *family = &session->recorder.family;
    if (family->has_had_threads || session->stuck)
        return true;
    if (family->refusal.message[0]) {
        *error = family->refusal;
        if (session->launch && session->launch->refused && error->number == EPERM) {
            error_set(error, "nothing was sampled, for the reason given at the start");
            error->number = EPERM;
        }
        return false;
    }
    error_set(error, "saw no CPython process while sampling; %s; --native takes any program",
              family->follows_children ? "check that the job is Python, and runs for long enough"
                                       : "if the command starts one, add -s");
    error->number = ENOEXEC;
    return false;
}
