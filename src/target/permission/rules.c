#include "target/permission/rules.h"

#include "target/permission/seccomp.h"

#define BIT(number) (1U << (number))

static bool is_capable_of_job(const struct situation *situation)
{
    return situation->kinship == KIN_OWNED ||
           (situation->kinship != KIN_FOREIGN && situation->us.effective & CAPABILITY(SYS_PTRACE));
}

/* ptrace_may_access and cap_ptrace_access_check. */
static void check_look(const struct situation *situation, struct obstacles *found)
{
    if (is_capable_of_job(situation))
        return;
    if (situation->kinship == KIN_FOREIGN) {
        found->user_namespace = true;
        return;
    }
    /* In a namespace below ours, being the job's user is not enough, so it is not the cause. */
    const struct credentials *job = &situation->job;
    found->user_namespace = situation->kinship == KIN_BELOW;
    for (int kind = 0; kind < ID_KINDS && !found->user_namespace; kind++) {
        found->uid |= job->uids[kind] != situation->us.uid;
        found->gid |= job->gids[kind] != situation->us.gid;
    }
    found->job_capabilities = !found->user_namespace && job->permitted & ~situation->us.effective;
    found->undumpable = situation->undumpable;
    if (found->user_namespace || found->uid || found->gid || found->job_capabilities ||
        found->undumpable)
        found->capabilities |= CAPABILITY(SYS_PTRACE);
}

static void check_attach(const struct situation *situation, struct obstacles *found)
{
    check_look(situation, found);
    int scope = situation->us.settings[SETTING_YAMA];
    if (scope >= 3) {
        found->settings |= BIT(SETTING_YAMA);
    } else if ((scope == 2 || (scope == 1 && !situation->yama_exempts)) &&
               !is_capable_of_job(situation)) {
        found->settings |= BIT(SETTING_YAMA);
        found->capabilities |= CAPABILITY(SYS_PTRACE) & ~situation->us.effective;
    }
}

/* Without process_vm_readv there is /proc/PID/mem, which only its owner may open. */
static void check_memory(const struct situation *situation, struct obstacles *found)
{
    check_attach(situation, found);
    uint32_t owner = situation->undumpable ? 0 : situation->job.uids[ID_EFFECTIVE];
    bool may_open =
        owner == situation->us.uid ||
        situation->us.effective & (CAPABILITY(DAC_OVERRIDE) | CAPABILITY(DAC_READ_SEARCH));
    if (situation->denied_calls & BIT(CALL_READ_MEMORY) && !may_open) {
        found->denied_calls |= BIT(CALL_READ_MEMORY);
        found->capabilities |= CAPABILITY(DAC_READ_SEARCH);
    }
}

/* For those that concern the whole machine. SYS_ADMIN includes the two that came out of it. */
static bool holds(const struct standing *us, uint64_t capability)
{
    if (capability & (CAPABILITY(PERFMON) | CAPABILITY(BPF)))
        capability |= CAPABILITY(SYS_ADMIN);
    return !us->own_user_namespace && us->effective & capability;
}

static void miss(const struct standing *us, uint64_t capability, struct obstacles *found)
{
    if (!us->has_perfmon && capability & (CAPABILITY(PERFMON) | CAPABILITY(BPF)))
        capability = CAPABILITY(SYS_ADMIN);
    found->capabilities |= capability & ~us->effective;
    found->own_user_namespace |= us->own_user_namespace;
}

static void check_perf(const struct situation *situation, bool kernel, struct obstacles *found)
{
    const struct standing *us = &situation->us;
    int paranoid = us->settings[SETTING_PARANOID];
    found->denied_calls |= situation->denied_calls & BIT(CALL_PERF);
    if (!holds(us, CAPABILITY(PERFMON)))
        check_look(situation, found);
    /* The levels above 2 are Debian's and Ubuntu's, and PERFMON does not lift them. */
    if (paranoid > 2 && situation->perf_is_closed && !holds(us, CAPABILITY(SYS_ADMIN))) {
        found->settings |= BIT(SETTING_PARANOID);
    } else if (kernel && paranoid > 1 && !holds(us, CAPABILITY(PERFMON))) {
        found->settings |= BIT(SETTING_PARANOID);
        miss(us, CAPABILITY(PERFMON), found);
    }
}

/* kallsyms_show_value. */
static void check_symbols(const struct standing *us, struct obstacles *found)
{
    int kptr = us->settings[SETTING_KPTR];
    bool paranoid = us->settings[SETTING_PARANOID] > 1;
    if (kptr < 2 && (holds(us, CAPABILITY(SYSLOG)) || (kptr < 1 && !paranoid)))
        return;
    found->settings |= kptr > 0 ? BIT(SETTING_KPTR) : BIT(SETTING_PARANOID);
    if (kptr < 2)
        miss(us, CAPABILITY(SYSLOG), found);
}

/* A program for perf events takes both capabilities, even where unprivileged BPF is on. */
static void check_bpf(const struct situation *situation, struct obstacles *found)
{
    const struct standing *us = &situation->us;
    found->denied_calls |= situation->denied_calls & BIT(CALL_BPF);
    if (!holds(us, CAPABILITY(BPF))) {
        found->settings |= us->settings[SETTING_BPF] > 0 ? BIT(SETTING_BPF) : 0;
        miss(us, CAPABILITY(BPF), found);
    }
    if (!holds(us, CAPABILITY(PERFMON)))
        miss(us, CAPABILITY(PERFMON), found);
}

struct obstacles rules_obstacles(const struct situation *situation, enum means means)
{
    struct obstacles found = {0};
    switch (means) {
    case MEANS_MEMORY:
        check_memory(situation, &found);
        break;
    case MEANS_PTRACE:
        check_attach(situation, &found);
        found.denied_calls = situation->denied_calls & BIT(CALL_PTRACE);
        found.traced = situation->job.tracer;
        break;
    case MEANS_PERF:
    case MEANS_PERF_KERNEL:
        check_perf(situation, means == MEANS_PERF_KERNEL, &found);
        break;
    case MEANS_KERNEL_SYMBOLS:
        check_symbols(&situation->us, &found);
        break;
    case MEANS_BPF:
        check_bpf(situation, &found);
        break;
    case MEANS_CGROUP: /* Where only the job has them mounted, they are behind its root. */
    case MEANS_COUNT:
        check_look(situation, &found);
        break;
    }
    return found;
}

bool obstacles_are_none(const struct obstacles *obstacles)
{
    return !obstacles->user_namespace && !obstacles->own_user_namespace && !obstacles->traced &&
           !obstacles->settings && !obstacles->denied_calls && !obstacles->capabilities;
}
