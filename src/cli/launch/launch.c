#include "cli/launch/roles.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "cli/launch/bystander.h"
#include "cli/message.h"
#include "target/process.h"

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127
};

/* Prints why, and returns a shell's status for it. */
static int explain_failure(const char *program, int number)
{
    struct error error;
    error_set_errno(&error, number, "cannot run %s", program);
    error_advise(&error, number == ENOENT ? "check its spelling and PATH"
                                          : "give a program, as in `-- python job.py`");
    message_failure(&error);
    return number == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

int launch_unprofiled(char **program)
{
    execvp(program[0], program);
    return explain_failure(program[0], errno);
}

int launch_status(const struct launch *launch)
{
    return atomic_load(&launch->board->status);
}

void launch_await_end(const struct launch *launch)
{
    char nothing = 0;
    file_read(launch->keeper_pipe, &nothing, 1);
}

void launch_stand_back(const struct launch_plan *plan)
{
    bystander_avoid_oom_killer();
    if (plan->options->needs_no_streams)
        bystander_release_streams();
}

const struct rusage *launch_usage(const struct launch *launch)
{
    return &launch->board->usage;
}

/* A job may run for days, which is too long to wait for this news. */
static bool warn_if_refused(pid_t job)
{
    struct error error;
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, job, &error) || process_open_memory(&process, &error) ||
        error.number != EPERM)
        return false;
    message_print("warning: the job runs unprofiled: %s", error.message);
    return true;
}

_Noreturn static void run_recorder(const struct launch_plan *plan, const int keeper_pipe[2],
                                   void (*record)(void *, const struct launch *), void *context)
{
    int started[2];
    int gate[2] = {-1, -1};
    const struct launch_options *options = plan->options;
    bool has_pipes =
        pipe2(started, O_CLOEXEC) == 0 && (!options->before_exec || pipe2(gate, O_CLOEXEC) == 0);
    pid_t keeper = has_pipes ? fork() : -1;
    if (keeper < 0)
        _exit(EXIT_FAILED);
    if (keeper == 0) {
        scope_close(&gate[1]);
        if (options->recording)
            scope_close(options->recording);
        keeper_run(plan, started[1], gate[0]);
    }
    atomic_store(&plan->board->keeper, keeper); /* It may be stopped before it can say. */
    close(keeper_pipe[1]);
    close(started[1]);
    launch_stand_back(plan);
    char nothing = 0;
    if (options->before_exec && file_read(started[0], &nothing, 1) == 1)
        options->before_exec(context, atomic_load(&plan->board->job));
    scope_close(&gate[0]);
    scope_close(&gate[1]);
    file_read(started[0], &nothing, 1);
    close(started[0]);

    struct launch launch = {plan->supervisor,
                            keeper,
                            atomic_load(&plan->board->job),
                            atomic_load(&plan->board->start_failure),
                            keeper_pipe[0],
                            plan->board,
                            false};
    launch.refused = launch.job && !launch.start_failure && !options->reads_no_memory &&
                     warn_if_refused(launch.job);
    record(context, &launch);
    fflush(stdout);
    _exit(EXIT_DONE);
}

static void show_captured_output(int descriptor)
{
    char piece[16 * KIB];
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(descriptor, piece, sizeof piece, at)) > 0; at += got)
        if (!file_write(STDOUT_FILENO, piece, (size_t)got))
            return;
}

/* As pid 1, a signal that we send ourselves has no effect, and the shell's convention must do. */
static int pass_on(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0UL); /* Our core would replace the job's. */
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    kill(getpid(), WTERMSIG(status));
    return EXIT_SIGNALED + WTERMSIG(status);
}

static void restore_signals(const struct launch_plan *plan)
{
    /* Our warning may have raised it. */
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    sigaction(SIGCHLD, &plan->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &plan->original_mask, NULL);
}

int launch_run(const struct launch_options *options,
               void (*record)(void *context, const struct launch *launch), void *context)
{
    struct launch_plan plan = {.options = options, .context = context, .supervisor = getpid()};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &plan.original_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &plan.original_child_action);
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);

    int keeper_pipe[2];
    pid_t recorder = -1;
    plan.board =
        mmap(NULL, sizeof *plan.board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (plan.board != MAP_FAILED && pipe2(keeper_pipe, O_CLOEXEC) == 0) {
        atomic_store(&plan.board->status, -1);
        recorder = fork();
    }
    if (recorder == 0)
        run_recorder(&plan, keeper_pipe, record, context);

    int status = -1;
    if (recorder > 0) {
        close(keeper_pipe[1]);
        if (options->recording)
            scope_close(options->recording);
        status = supervisor_run(&plan, recorder, keeper_pipe[0]);
    }
    if (status < 0) {
        message_print("warning: cannot start the recorder, so the job runs unprofiled; check the "
                      "limits on processes and open files");
        prctl(PR_SET_CHILD_SUBREAPER, 0UL);
        restore_signals(&plan);
        return launch_unprofiled(options->program);
    }
    if (options->captured_output >= 0)
        show_captured_output(options->captured_output);
    if (atomic_load(&plan.board->start_failure))
        return explain_failure(options->program[0], atomic_load(&plan.board->start_failure));
    return pass_on(status);
}
