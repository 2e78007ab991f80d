/* The process that the user started. See launch.h. */
#include "cli/launch/roles.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "cli/launch/bystander.h"
#include "cli/message.h"
#include "target/exit_watch.h"

/* How long the recorder may go on writing once the job has ended and we are asked to end too. */
#define LAST_GRACE (5 * SECOND)

enum {
    WAKE_MILLISECONDS = 200,
    WITHOUT_EXIT_WATCH_MILLISECONDS = 1000,
};

struct supervisor {
    const struct launch_plan *plan;
    pid_t recorder; /* 0 once collected. */
    bool keeper_ended;
    bool recorder_was_killed;
    bool is_salvaging; /* `recorder` is then the process that does that. */
    int status;
    uint64_t recorder_deadline;
    uint64_t began;
};

/*
 * Signals that stop a process must stop us, for the shell that waits for us to see it. They do
 * nothing to pid 1, which passes them on instead. A fault of our own ends us although it is
 * blocked.
 */
static sigset_t handled_signals(void)
{
    static const int stopping[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t handled;
    sigfillset(&handled);
    for (size_t i = 0; i < ARRAY_LENGTH(stopping) && getpid() != 1; i++)
        sigdelset(&handled, stopping[i]);
    return handled;
}

static void collect_children(struct supervisor *supervisor)
{
    int status = 0;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child == atomic_load(&supervisor->plan->board->job) && supervisor->status < 0)
            supervisor->status = status;
        if (child != supervisor->recorder)
            continue;
        supervisor->recorder = 0;
        if (!WIFSIGNALED(status) || supervisor->is_salvaging)
            continue;
        supervisor->recorder_was_killed = WTERMSIG(status) == SIGKILL;
        message_print("warning: the recorder was killed by SIG%s, which does not stop the job; "
                      "`sidelight report` opens a .slr file that was being written",
                      sigabbrev_np(WTERMSIG(status)) ? sigabbrev_np(WTERMSIG(status)) : "RT");
    }
}

/*
 * When tmpfs fills a cgroup, the OOM killer can take the recorder, gain nothing, and go on to the
 * job. After any other end of the job, the recording would give the wrong outcome.
 */
static void start_salvage(struct supervisor *supervisor)
{
    const struct launch_plan *plan = supervisor->plan;
    bool job_was_killed = supervisor->status == W_EXITCODE(0, SIGKILL) ||
                          supervisor->status == W_EXITCODE(EXIT_SIGNALED + SIGKILL, 0);
    if (!plan->options->salvage || !supervisor->recorder_was_killed || !job_was_killed ||
        supervisor->is_salvaging || supervisor->recorder_deadline)
        return;
    supervisor->is_salvaging = true;
    pid_t child = fork();
    if (child == 0) {
        bystander_invite_oom_killer();
        plan->options->salvage(plan->context);
        _exit(EXIT_DONE);
    }
    supervisor->recorder = MAX(child, 0);
}

static void resume_keeper(const struct supervisor *supervisor)
{
    pid_t keeper = atomic_load(&supervisor->plan->board->keeper);
    if (keeper > 0 && !supervisor->keeper_ended)
        kill(keeper, SIGCONT);
}

/* One of ours that somebody has stopped must hold up neither the job's start nor its end. */
static void resume_helpers(const struct supervisor *supervisor, bool job_may_have_ended)
{
    bool is_late = !atomic_load(&supervisor->plan->board->has_begun) &&
                   clock_now() - supervisor->began > WAKE_MILLISECONDS * MILLISECOND;
    if (is_late || job_may_have_ended)
        resume_keeper(supervisor);
    bool is_overdue = supervisor->recorder_deadline && clock_now() > supervisor->recorder_deadline;
    if (supervisor->recorder && (is_late || supervisor->status >= 0))
        kill(supervisor->recorder, is_overdue ? SIGKILL : SIGCONT);
}

static void relay(struct supervisor *supervisor, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    bool ends = number == SIGINT || number == SIGTERM || number == SIGHUP;
    if (ends && supervisor->recorder && supervisor->plan->options->signals_stop_recorder)
        kill(supervisor->recorder, number);
    if (supervisor->status >= 0) {
        if (ends && !supervisor->recorder_deadline)
            supervisor->recorder_deadline = clock_now() + LAST_GRACE;
        return;
    }

    /* The terminal signals the job itself, but tells only the session's leader of a hang-up. */
    const struct launch_board *board = supervisor->plan->board;
    bool sent = signal->ssi_code <= 0 && (pid_t)signal->ssi_pid != getpid();
    bool hang_up = (number == SIGHUP || number == SIGCONT) && getsid(0) == getpid();
    if (number == SIGCHLD || !(sent || hang_up || number == SIGALRM) ||
        (pid_t)signal->ssi_pid == atomic_load(&board->job))
        return;
    resume_keeper(supervisor);
    if (supervisor->keeper_ended)
        kill(atomic_load(&board->job), number);
    else
        sigqueue(atomic_load(&board->keeper), RELAY_SIGNAL, (union sigval){.sival_int = number});
}

int supervisor_run(const struct launch_plan *plan, pid_t recorder, int keeper_pipe)
{
    struct supervisor supervisor = {
        .plan = plan, .recorder = recorder, .status = -1, .began = clock_now()};
    sigset_t handled = handled_signals();
    sigprocmask(SIG_SETMASK, &handled, NULL);
    SCOPED_CLOSE int signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    SCOPED_CLOSE int end_of_job = -1;
    for (bool had_job = false, job_ended = false;;) {
        collect_children(&supervisor);
        start_salvage(&supervisor);
        bool has_job = atomic_load(&plan->board->job) > 0;
        if (has_job && !had_job) {
            launch_stand_back(plan);
            end_of_job = exit_watch_open(atomic_load(&plan->board->job));
        }
        had_job = has_job;
        if (!supervisor.recorder &&
            (supervisor.status >= 0 || (supervisor.keeper_ended && !has_job)))
            return supervisor.status;
        resume_helpers(&supervisor, job_ended || (has_job && end_of_job < 0));

        /* Signals wait until there is a job to give them to. */
        struct pollfd waits[] = {{has_job ? signals : -1, POLLIN, 0},
                                 {supervisor.keeper_ended ? -1 : keeper_pipe, POLLIN, 0},
                                 {job_ended ? -1 : end_of_job, POLLIN, 0}};
        bool is_steady = atomic_load(&plan->board->has_begun) && !job_ended &&
                         supervisor.status < 0 && signals >= 0;
        int timeout = !has_job         ? 1
                      : !is_steady     ? WAKE_MILLISECONDS
                      : end_of_job < 0 ? WITHOUT_EXIT_WATCH_MILLISECONDS
                                       : -1;
        poll(waits, ARRAY_LENGTH(waits), timeout);
        supervisor.keeper_ended |= waits[1].revents != 0;
        job_ended |= waits[2].revents != 0;
        struct signalfd_siginfo signal;
        if (waits[0].revents && read(signals, &signal, sizeof signal) == sizeof signal)
            relay(&supervisor, &signal);
    }
}
