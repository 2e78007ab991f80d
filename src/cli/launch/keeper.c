/* The job's parent. See launch.h. */
#include "cli/launch/roles.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

/* A signal for the whole process group reaches us and the supervisor well within this time. */
#define SAME_SIGNAL_TIME (250 * MILLISECOND)

_Noreturn static void become_job(const struct launch_plan *plan, int started, int gate)
{
    atomic_store(&plan->board->job, getpid());
    char nothing = 0;
    if (gate >= 0 && file_write(started, &nothing, 1))
        file_read(gate, &nothing, 1);
    atomic_store(&plan->board->has_begun, true);
    int output = plan->options->captured_output;
    if (output >= 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
    }
    sigaction(SIGCHLD, &plan->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &plan->original_mask, NULL);
    execvp(plan->options->program[0], plan->options->program);
    atomic_store(&plan->board->start_failure, errno);
    _exit(EXIT_FAILURE);
}

static void add_orphans(struct rusage *usage)
{
    struct rusage orphans = {0};
    getrusage(RUSAGE_CHILDREN, &orphans);
    timeradd(&usage->ru_utime, &orphans.ru_utime, &usage->ru_utime);
    timeradd(&usage->ru_stime, &orphans.ru_stime, &usage->ru_stime);
    usage->ru_minflt += orphans.ru_minflt;
    usage->ru_majflt += orphans.ru_majflt;
    usage->ru_nvcsw += orphans.ru_nvcsw;
    usage->ru_nivcsw += orphans.ru_nivcsw;
}

/* The job is left uncollected, for the supervisor, so that our death cannot lose its status. */
static void collect_children(const struct launch_plan *plan, pid_t job)
{
    for (;;) {
        siginfo_t child = {0};
        struct rusage usage = {0}; /* The C library's waitid does not pass this on. */
        if (syscall(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT, &usage) != 0 ||
            !child.si_pid)
            return;
        if (child.si_pid == job) {
            add_orphans(&usage);
            plan->board->usage = usage;
            atomic_store(&plan->board->status, child.si_code == CLD_EXITED
                                                   ? W_EXITCODE(child.si_status, 0)
                                                   : W_EXITCODE(0, child.si_status));
            _exit(EXIT_SUCCESS);
        }
        waitpid(child.si_pid, NULL, 0);
    }
}

_Noreturn void keeper_run(const struct launch_plan *plan, int started, int gate)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    atomic_store(&plan->board->keeper, getpid());
    pid_t job = fork();
    if (job == 0)
        become_job(plan, started, gate);
    if (job < 0)
        _exit(EXIT_FAILURE);
    atomic_store(&plan->board->job, job);
    close(started);
    launch_stand_back(plan);

    sigset_t all;
    sigfillset(&all);
    uint64_t received[NSIG] = {0};
    for (;;) {
        siginfo_t signal = {0};
        int number = sigwaitinfo(&all, &signal);
        int relayed = signal.si_value.sival_int;
        if (number == SIGCHLD) {
            collect_children(plan, job);
        } else if (number == RELAY_SIGNAL && signal.si_code == SI_QUEUE && relayed > 0 &&
                   relayed < NSIG) {
            /* If we got it ourselves, it was sent to the group, and the job has it already. */
            if (clock_now() - received[relayed] > SAME_SIGNAL_TIME || getpgid(job) != getpgrp())
                kill(job, relayed);
            received[relayed] = 0;
        } else if (number > 0 && signal.si_pid != job && signal.si_pid != plan->supervisor) {
            received[number] = clock_now();
        }
    }
}
