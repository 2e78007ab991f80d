#include "target/permission/seccomp.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each call with arguments that the kernel rejects before it asks who is calling, and its answer.
 */
static const struct {
    const char *name;
    long number, arguments[6];
    int answer;
} calls[CALL_COUNT] = {
    [CALL_READ_MEMORY] = {"process_vm_readv", SYS_process_vm_readv, {[5] = -1}, EINVAL},
    [CALL_PTRACE] = {"ptrace", SYS_ptrace, {PTRACE_SEIZE, 0}, ESRCH},
    [CALL_PERF] = {"perf_event_open", SYS_perf_event_open, {[4] = -1}, EINVAL},
    [CALL_BPF] = {"bpf", SYS_bpf, {-1, 0, INT32_MAX}, E2BIG},
};

enum verdict {
    UNTRIED,
    PASSES,
    DENIED
};

const char *gated_call_name(enum gated_call call)
{
    return calls[call].name;
}

bool seccomp_is_on(void)
{
    return prctl(PR_GET_SECCOMP) > 0;
}

static enum verdict try_in_child(enum gated_call call)
{
    /* A fork that sends no SIGCHLD, so that neither our handling of it nor our threads matter. */
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        const long *given = calls[call].arguments;
        prctl(PR_SET_DUMPABLE, 0UL); /* No core file if the filter kills. */
        long result =
            syscall(calls[call].number, given[0], given[1], given[2], given[3], given[4], given[5]);
        syscall(SYS_exit, (long)(result < 0 && errno == calls[call].answer ? PASSES : DENIED));
    }
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid((pid_t)child, &status, __WALL)) < 0)
        return PASSES; /* We cannot tell, and the call itself will. */
    bool denied = WIFEXITED(status) ? WEXITSTATUS(status) == DENIED : WTERMSIG(status) == SIGSYS;
    return denied ? DENIED : PASSES;
}

bool seccomp_denies(enum gated_call call)
{
    static _Atomic enum verdict verdicts[CALL_COUNT];
    if (verdicts[call] == UNTRIED)
        verdicts[call] = seccomp_is_on() ? try_in_child(call) : PASSES;
    return verdicts[call] == DENIED;
}
