#include "target/permission/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "target/cgroup_files.h"
#include "target/permission/refusal.h"
#include "target/permission/seccomp.h"

/* Each try_ function returns 0 or an errno. */

void verdict_deinit(struct verdict *verdict)
{
    free(verdict->detail);
    diagnosis_deinit(&verdict->diagnosis);
}

pid_t stand_in_start(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}

void stand_in_stop(const pid_t *child)
{
    if (*child <= 0)
        return;
    kill(*child, SIGKILL);
    for (int status = 0; waitpid(*child, &status, __WALL) > 0 && WIFSTOPPED(status);)
        continue;
}

/*
 * Seizing the job would not stop it, but a signal that came meanwhile would, even one that it
 * ignores, and would cut its system call short. Reading its memory has passed the very check that
 * attaching makes, so the call itself is tried on a child.
 */
static int try_ptrace(const struct situation *situation, bool may_read)
{
    struct obstacles found = rules_obstacles(situation, MEANS_PTRACE);
    /* Where only /proc/PID/mem was left to read, it may be the file's mode that refused us. */
    bool undecided = rules_obstacles(situation, MEANS_MEMORY).denied_calls;
    if (found.denied_calls || found.traced ||
        !(may_read || (undecided && obstacles_are_none(&found))))
        return EPERM;
    SCOPED(stand_in_stop) pid_t child = stand_in_start();
    if (child < 0 || ptrace(PTRACE_SEIZE, child, NULL, NULL) == 0)
        return 0;
    int failure = errno;

    /* Our child can be closed to us where the job is not: to Yama, or by a tracer of ours. */
    int64_t tracer = 0;
    proc_read_status(AT_FDCWD, "/proc/self/status", "TracerPid", &tracer);
    return failure == EPERM && (tracer || situation->us.settings[SETTING_YAMA] > 1) ? 0 : failure;
}

/* `tid` may be 0, for ourselves. */
static int try_perf(pid_t tid, bool kernel)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = SECOND,
                                    .disabled = true,
                                    .exclude_kernel = !kernel,
                                    .exclude_hv = true};
    if (seccomp_denies(CALL_PERF))
        return EPERM;
    SCOPED_CLOSE int opened =
        (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return opened < 0 ? errno : 0;
}

/* Hidden addresses read as zeroes. The first few may be zero in any case. */
static int try_kernel_symbols(void)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!file_load(AT_FDCWD, "/proc/kallsyms", 64 * KIB, &text))
        return errno;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (strtoull(line, NULL, 16))
            return 0;
    return text.length ? EPERM : ENODATA;
}

static int try_bpf(void)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr program;
    memset(&program, 0, sizeof program);
    program.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    program.insns = (uintptr_t)return_zero;
    program.insn_cnt = ARRAY_LENGTH(return_zero);
    program.license = (uintptr_t) "Dual MIT/GPL";
    if (seccomp_denies(CALL_BPF))
        return EPERM;
    SCOPED_CLOSE int loaded = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program);
    return loaded < 0 ? errno : 0;
}

static int try_cgroup(const struct process *process, struct verdict *verdict)
{
    SCOPED(cgroup_files_deinit) struct cgroup_files files;
    switch (cgroup_files_find(&files, process, CONTROLLER_MEMORY)) {
    case CGROUP_FOUND:
        verdict->detail = heap_format("v%d, at %s%s", files.version, files.folder,
                                      files.process ? " in the job's root" : "");
        return 0;
    case CGROUP_CLOSED:
        return EACCES;
    case CGROUP_NOT_MOUNTED:
        diagnosis_add_cause(&verdict->diagnosis, "cgroup_not_mounted",
                            "neither we nor the job have its cgroup mounted");
        diagnosis_add_fix(&verdict->diagnosis,
                          (struct fix_words){.text =
                                                 "mount the cgroup file system at "
                                                 "/sys/fs/cgroup for the job; read-only will do"});
        break;
    case CGROUP_UNNAMED:
        diagnosis_add_cause(&verdict->diagnosis, "cgroup_namespace",
                            "our cgroup namespace hides the path of the job's cgroup");
        diagnosis_add_fix(&verdict->diagnosis,
                          (struct fix_words){.text = "run in the machine's cgroup namespace",
                                             .docker = "--cgroupns host"});
        break;
    case CGROUP_NO_CONTROLLER:
        diagnosis_add_cause(&verdict->diagnosis, "no_memory_cgroup",
                            "the job is in no cgroup that counts memory");
        diagnosis_add_fix(&verdict->diagnosis,
                          (struct fix_words){.text =
                                                 "start it in one, as a container or with "
                                                 "`systemd-run --scope -p MemoryAccounting=yes`"});
        break;
    }
    return ENOENT;
}

static int try_means(const struct process *process, const struct situation *situation,
                     enum means means, bool may_read, struct verdict *verdict)
{
    switch (means) {
    case MEANS_MEMORY:
        if (may_read && process->memory_file >= 0)
            verdict->detail = heap_copy_string("through /proc/PID/mem, without process_vm_readv");
        return may_read ? 0 : EPERM;
    case MEANS_PTRACE:
        return try_ptrace(situation, may_read);
    case MEANS_PERF:
    case MEANS_PERF_KERNEL:
        return try_perf(process->reader, means == MEANS_PERF_KERNEL);
    case MEANS_KERNEL_SYMBOLS:
        return try_kernel_symbols();
    case MEANS_BPF:
        return try_bpf();
    case MEANS_CGROUP:
    case MEANS_COUNT:
        break;
    }
    return try_cgroup(process, verdict);
}

/* Adds what takes a try to find out. */
static void complete(struct situation *situation, enum means means, bool may_read)
{
    static const enum gated_call calls[MEANS_COUNT] = {[MEANS_PTRACE] = CALL_PTRACE,
                                                       [MEANS_PERF] = CALL_PERF,
                                                       [MEANS_PERF_KERNEL] = CALL_PERF,
                                                       [MEANS_BPF] = CALL_BPF};
    situation->denied_calls = (unsigned)seccomp_denies(CALL_READ_MEMORY) << CALL_READ_MEMORY |
                              (unsigned)seccomp_denies(calls[means]) << calls[means];
    if (calls[means] == CALL_PERF)
        situation->perf_is_closed = try_perf(0, false) != 0;
    situation->yama_exempts |= may_read && !(situation->us.effective & CAPABILITY(SYS_PTRACE));
}

bool probe_means(struct process *process, enum means means, struct verdict *verdict,
                 struct error *error)
{
    *verdict = (struct verdict){0};
    bool may_read = process_open_memory(process, error);
    if (!may_read && error->number != EPERM)
        return false;
    struct situation situation;
    int failure = ESRCH;
    if (situation_find(&situation, process)) {
        complete(&situation, means, may_read);
        failure = try_means(process, &situation, means, may_read, verdict);
    }
    if (failure == ESRCH || (failure && !process_is_alive(process))) {
        error_set(error, "cannot examine process %d: it has just exited", process->pid);
        error->number = ESRCH;
        return false;
    }
    verdict->permitted = !failure;
    if (failure && !verdict->diagnosis.causes.count)
        refusal_diagnose(&situation, means, failure, &verdict->diagnosis);
    return true;
}

void probe_advise(pid_t pid, enum means means, struct error *error)
{
    struct error ignored;
    SCOPED(verdict_deinit) struct verdict verdict = {0};
    SCOPED(process_deinit) struct process process;
    if (process_init(&process, pid, &ignored) && probe_means(&process, means, &verdict, &ignored))
        diagnosis_advise(&verdict.diagnosis, error);
}
