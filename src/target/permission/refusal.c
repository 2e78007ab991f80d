#include "target/permission/refusal.h"

#include <errno.h>

#include "base/scope.h"
#include "target/permission/fix_words.h"
#include "target/permission/seccomp.h"
#include "target/sight.h"

static void add_ids(struct diagnosis *diagnosis, const char *kind,
                    const uint32_t theirs[static ID_KINDS], uint32_t ours)
{
    if (theirs[ID_REAL] == theirs[ID_EFFECTIVE] && theirs[ID_REAL] == theirs[ID_SAVED])
        diagnosis_add_cause(diagnosis, kind, "the job's %s is %u and ours is %u", kind,
                            theirs[ID_REAL], ours);
    else
        diagnosis_add_cause(diagnosis, kind,
                            "the job's real, effective and saved %ss differ (%u, %u, %u)", kind,
                            theirs[ID_REAL], theirs[ID_EFFECTIVE], theirs[ID_SAVED]);
}

static void add_job_causes(const struct situation *situation, const struct obstacles *found,
                           struct diagnosis *diagnosis)
{
    if (found->uid)
        add_ids(diagnosis, "uid", situation->job.uids, situation->us.uid);
    if (found->gid)
        add_ids(diagnosis, "gid", situation->job.gids, situation->us.gid);
    if (found->job_capabilities)
        diagnosis_add_cause(diagnosis, "job_capabilities",
                            "the job holds capabilities that we do not");
    if (found->undumpable)
        diagnosis_add_cause(diagnosis, "not_dumpable",
                            "the job is %snot dumpable (as after setuid or PR_SET_DUMPABLE)",
                            situation->undumpable_is_guess ? "probably " : "");
    if (found->user_namespace)
        diagnosis_add_cause(diagnosis, "user_namespace", "%s",
                            situation->kinship == KIN_FOREIGN
                                ? "the job is outside our user namespace"
                                : "the job is in a user namespace that another user made");
    else if (found->own_user_namespace)
        diagnosis_add_cause(diagnosis, "user_namespace",
                            "capabilities in our user namespace do not count for this");
    if (found->traced)
        diagnosis_add_cause(diagnosis, "traced", "process %d is tracing the job already",
                            situation->job.tracer);
}

static const char *effect_of(enum setting setting, int value, enum means means)
{
    switch (setting) {
    case SETTING_YAMA:
        return value == 1   ? "lets a process read only its descendants"
               : value == 2 ? "lets no process read another without a capability"
                            : "lets no process read another";
    case SETTING_PARANOID:
        return means == MEANS_KERNEL_SYMBOLS ? "hides kernel addresses"
               : value > 2                   ? "restricts perf events"
                                             : "keeps perf events out of the kernel";
    case SETTING_KPTR:
        return value > 1 ? "hides kernel addresses even from root" : "hides kernel addresses";
    case SETTING_BPF:
    case SETTING_COUNT:
        break;
    }
    return "closes BPF, though 0 would not be enough";
}

static void add_machine_causes(const struct situation *situation, enum means means,
                               const struct obstacles *found, struct diagnosis *diagnosis)
{
    static const char *const kinds[SETTING_COUNT] = {[SETTING_YAMA] = "yama",
                                                     [SETTING_PARANOID] = "perf_event_paranoid",
                                                     [SETTING_KPTR] = "kptr_restrict",
                                                     [SETTING_BPF] = "unprivileged_bpf_disabled"};
    for (enum gated_call call = 0; call < CALL_COUNT; call++)
        if (found->denied_calls >> call & 1)
            diagnosis_add_cause(diagnosis, "seccomp", "a seccomp filter denies us %s%s",
                                gated_call_name(call),
                                remedies_may_open(situation, call)
                                    ? ", as the default profile does without its capability"
                                    : "");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        int value = situation->us.settings[setting];
        if (found->settings >> setting & 1)
            diagnosis_add_cause(diagnosis, kinds[setting], "%s=%d %s", setting_name(setting), value,
                                effect_of(setting, value, means));
    }
}

/* A container's capabilities go into its bounding set, and only root gets them from there. */
static void add_capability_causes(const struct standing *us, uint64_t lacking,
                                  struct diagnosis *diagnosis)
{
    uint64_t listed = us->uid != 0 && sight_get()->in_container ? lacking & us->bounding : 0;
    SCOPED(buffer_deinit) struct buffer names = {0};
    if (lacking & ~listed) {
        capabilities_add_phrase(&names, lacking & ~listed);
        diagnosis_add_cause(diagnosis, "capability", "we lack %s", names.data);
    }
    if (listed) {
        buffer_truncate(&names, 0);
        capabilities_add_phrase(&names, listed);
        diagnosis_add_cause(diagnosis, "capability_not_effective",
                            "this container lists %s, which only root would get", names.data);
    }
}

static void add_remainder(int number, struct diagnosis *diagnosis)
{
    if (number != EPERM && number != EACCES) {
        diagnosis_add_cause(diagnosis, "unsupported", "this kernel or sandbox answers \"%s\"",
                            strerror(number));
        return;
    }
    diagnosis_add_cause(diagnosis, "lsm",
                        "no setting that we know of forbids it, which leaves a security module "
                        "such as AppArmor, SELinux or Landlock");
    diagnosis_add_fix(diagnosis,
                      (struct fix_words){.text = "find the denial in the machine's `dmesg` or "
                                                 "audit log, and allow it in the module's policy"});
}

void refusal_diagnose(const struct situation *situation, enum means means, int number,
                      struct diagnosis *diagnosis)
{
    struct obstacles found = rules_obstacles(situation, means);
    if (obstacles_are_none(&found) || (number != EPERM && number != EACCES)) {
        add_remainder(number, diagnosis);
        return;
    }
    add_job_causes(situation, &found, diagnosis);
    add_machine_causes(situation, means, &found, diagnosis);
    add_capability_causes(&situation->us, found.capabilities, diagnosis);

    /* Only those who may look at the job can ask who that is. */
    if (found.user_namespace && situation->kinship == KIN_BELOW && means == MEANS_MEMORY &&
        situation->us.settings[SETTING_YAMA] < 3)
        diagnosis_add_fix(diagnosis,
                          (struct fix_words){.text = "run as the user who made that namespace"});
    struct remedy remedies[REMEDY_LIMIT];
    size_t count = remedies_find(situation, means, remedies);
    for (size_t i = 0; i < count; i++)
        fix_words_add(diagnosis, &remedies[i], &situation->us);
}

bool refusal_explain_memory(const struct process *process, struct error *error)
{
    struct situation situation;
    SCOPED(diagnosis_deinit) struct diagnosis diagnosis = {0};
    bool shown = false;
    if (situation_find(&situation, process)) {
        situation.denied_calls = (unsigned)seccomp_denies(CALL_READ_MEMORY) << CALL_READ_MEMORY;
        refusal_diagnose(&situation, MEANS_MEMORY, EPERM, &diagnosis);
        struct obstacles found = rules_obstacles(&situation, MEANS_MEMORY);
        shown = !obstacles_are_none(&found);
    } else {
        sight_diagnose(process->pid, &diagnosis);
    }
    diagnosis_advise(&diagnosis, error);
    return shown;
}
