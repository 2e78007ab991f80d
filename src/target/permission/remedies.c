#include "target/permission/remedies.h"

#define BIT(number) (1U << (number))

enum change_kind {
    LAUNCH,
    DETACH,
    BE_JOBS_USER,
    BE_ROOT,
    ADD_CAPABILITY,
    ALLOW_CALLS,
    LEAVE_USER_NAMESPACE,
    LOWER_SETTING,
};

/* Each fix keeps memory readable, so what serves that serves every means. */
#define FOR_ALL (~0U)
#define FOR_ATTACHING (BIT(MEANS_MEMORY) | BIT(MEANS_PTRACE))
#define FOR_PERF (BIT(MEANS_PERF) | BIT(MEANS_PERF_KERNEL))
#define FOR_SYMBOLS BIT(MEANS_KERNEL_SYMBOLS)

/* The cost ranks them: what concerns only us, then our confinement, then the whole machine. */
static const struct change {
    enum change_kind kind;
    unsigned cost;
    unsigned means;
    int which; /* The capability or setting. */
    int value;
} changes[] = {
    {LAUNCH, 1, FOR_ATTACHING},
    {DETACH, 1, BIT(MEANS_PTRACE)},
    {BE_JOBS_USER, 2, FOR_ALL},
    {BE_ROOT, 6, FOR_ALL},
    {ADD_CAPABILITY, 3, FOR_SYMBOLS, CAP_SYSLOG},
    {ADD_CAPABILITY, 4, FOR_PERF | BIT(MEANS_BPF), CAP_PERFMON},
    {ADD_CAPABILITY, 4, FOR_ALL, CAP_DAC_READ_SEARCH},
    {ADD_CAPABILITY, 5, BIT(MEANS_BPF), CAP_BPF},
    {ADD_CAPABILITY, 7, FOR_ALL, CAP_SYS_PTRACE},
    {ALLOW_CALLS, 16, FOR_ALL},
    {LEAVE_USER_NAMESPACE, 20, FOR_ALL},
    {LOWER_SETTING, 30, FOR_PERF, SETTING_PARANOID, 2},
    {LOWER_SETTING, 31, FOR_PERF | FOR_SYMBOLS, SETTING_PARANOID, 1},
    {LOWER_SETTING, 30, FOR_SYMBOLS, SETTING_KPTR, 1},
    {LOWER_SETTING, 31, FOR_SYMBOLS, SETTING_KPTR, 0},
    {LOWER_SETTING, 30, FOR_ALL, SETTING_YAMA, 2},
    {LOWER_SETTING, 40, FOR_ALL, SETTING_YAMA, 1},
    {LOWER_SETTING, 50, FOR_ALL, SETTING_YAMA, 0},
    {ADD_CAPABILITY, 200, FOR_PERF | BIT(MEANS_BPF), CAP_SYS_ADMIN},
};

/* A set of changes, with a bit for each. */
typedef uint32_t plan;

/* Leaving out those that would change nothing keeps the search to a few hundred plans. */
static bool is_possible(const struct situation *situation, const struct change *change)
{
    const struct standing *us = &situation->us;
    const struct credentials *job = &situation->job;
    switch (change->kind) {
    case LAUNCH:
        return us->settings[SETTING_YAMA] > 0 && !situation->yama_exempts;
    case DETACH:
        return job->tracer;
    case BE_JOBS_USER:
        return job->uids[ID_EFFECTIVE] != us->uid || job->gids[ID_EFFECTIVE] != us->gid;
    case BE_ROOT:
        return us->uid != 0;
    case ADD_CAPABILITY:
        if (change->which == CAP_DAC_READ_SEARCH)
            return situation->denied_calls & BIT(CALL_READ_MEMORY);
        return us->has_perfmon || (change->which != CAP_PERFMON && change->which != CAP_BPF);
    case ALLOW_CALLS:
        return situation->denied_calls;
    case LEAVE_USER_NAMESPACE:
        return us->own_user_namespace;
    case LOWER_SETTING:
        return us->settings[change->which] > change->value;
    }
    return false;
}

static void add_change(struct remedy *remedy, const struct situation *situation,
                       const struct change *change)
{
    switch (change->kind) {
    case LAUNCH:
        remedy->launch = true;
        break;
    case DETACH:
        remedy->detach = true;
        break;
    case BE_JOBS_USER:
        remedy->uid = situation->job.uids[ID_EFFECTIVE];
        remedy->gid = situation->job.gids[ID_EFFECTIVE];
        break;
    case BE_ROOT:
        remedy->uid = 0;
        remedy->gid = situation->us.gid;
        break;
    case ADD_CAPABILITY:
        remedy->capabilities |= UINT64_C(1) << change->which;
        break;
    case ALLOW_CALLS:
        remedy->allowed_calls = situation->denied_calls;
        break;
    case LEAVE_USER_NAMESPACE:
        remedy->leave_user_namespace = true;
        break;
    case LOWER_SETTING:
        remedy->settings[change->which] = change->value;
        break;
    }
}

/* The default filters of docker and containerd go by the bounding set. */
static const uint64_t filter_keys[CALL_COUNT] = {
    [CALL_PERF] = CAPABILITY(PERFMON) | CAPABILITY(SYS_ADMIN),
    [CALL_BPF] = CAPABILITY(BPF) | CAPABILITY(SYS_ADMIN),
};

bool remedies_may_open(const struct situation *situation, enum gated_call call)
{
    return filter_keys[call] && !(situation->us.bounding & filter_keys[call]);
}

static struct remedy remedy_of(const struct situation *situation, plan chosen)
{
    struct remedy remedy = {.uid = situation->us.uid, .gid = situation->us.gid};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        remedy.settings[setting] = SETTING_ABSENT;
    for (; chosen; chosen &= chosen - 1)
        add_change(&remedy, situation, &changes[__builtin_ctz(chosen)]);
    remedy.sets_uid = remedy.uid != situation->us.uid;
    remedy.sets_gid = remedy.gid != situation->us.gid;
    return remedy;
}

/* As container runtimes do it: root gets the whole bounding set, and any other user none of it. */
static void apply(struct situation *situation, const struct remedy *remedy)
{
    struct standing *us = &situation->us;
    if (remedy->sets_uid)
        us->effective = remedy->uid == 0 ? us->bounding : 0;
    if (remedy->uid == 0)
        us->effective |= remedy->capabilities;
    us->uid = remedy->uid;
    us->gid = remedy->gid;
    for (int kind = 0; situation->inherits && kind < ID_KINDS; kind++) {
        situation->job.uids[kind] = us->uid;
        situation->job.gids[kind] = us->gid;
        situation->job.permitted = us->effective;
    }

    us->own_user_namespace &= !remedy->leave_user_namespace;
    if ((remedy->leave_user_namespace && !situation->inherits) ||
        (remedy->sets_uid && situation->kinship == KIN_OWNED))
        situation->kinship = KIN_BELOW;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (remedy->settings[setting] != SETTING_ABSENT)
            us->settings[setting] = remedy->settings[setting];
    situation->denied_calls &= ~remedy->allowed_calls;
    for (enum gated_call call = 0; call < CALL_COUNT; call++)
        if (remedy->capabilities & filter_keys[call] && remedies_may_open(situation, call))
            situation->denied_calls &= ~BIT(call);
    situation->yama_exempts |= remedy->launch;
    if (remedy->detach)
        situation->job.tracer = 0;
}

static bool works(const struct situation *situation, enum means means, plan chosen)
{
    struct remedy remedy = remedy_of(situation, chosen);
    struct situation after = *situation;
    apply(&after, &remedy);
    struct obstacles for_means = rules_obstacles(&after, means);
    struct obstacles for_memory = rules_obstacles(&after, MEANS_MEMORY);
    return obstacles_are_none(&for_means) && obstacles_are_none(&for_memory);
}

static unsigned cost_of(const struct situation *situation, plan chosen)
{
    /* To be the job's user is no small thing if that is root. */
    unsigned cost = situation->us.uid != 0 && remedy_of(situation, chosen).uid == 0 ? 4 : 0;
    for (; chosen; chosen &= chosen - 1)
        cost += changes[__builtin_ctz(chosen)].cost;
    return cost;
}

/* Whether `more` asks for all that `less` does, and so is no alternative to it. */
static bool includes(const struct remedy *more, const struct remedy *less)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (less->settings[setting] != SETTING_ABSENT &&
            (more->settings[setting] == SETTING_ABSENT ||
             more->settings[setting] > less->settings[setting]))
            return false;
    return more->launch >= less->launch && (!less->sets_uid || more->uid == less->uid) &&
           (!less->sets_gid || more->gid == less->gid) &&
           !(less->capabilities & ~more->capabilities) &&
           !(less->allowed_calls & ~more->allowed_calls) &&
           more->leave_user_namespace >= less->leave_user_namespace;
}

static bool takes_setting(const struct remedy *remedy)
{
    bool any = false;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        any |= remedy->settings[setting] != SETTING_ABSENT;
    return any;
}

/* Whatever has a part to spare includes a cheaper plan, which was found before it. */
static bool is_new(const struct remedy *remedy, const struct remedy *found, size_t count)
{
    /* SYS_ADMIN is all but root on the machine: only for those who could do nothing else. */
    bool last_resort = remedy->capabilities & CAPABILITY(SYS_ADMIN);
    for (size_t i = 0; i < count; i++)
        if (includes(remedy, &found[i]) || (last_resort && !takes_setting(&found[i])))
            return false;
    return true;
}

size_t remedies_find(const struct situation *situation, enum means means,
                     struct remedy remedies[static REMEDY_LIMIT])
{
    plan possible = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(changes); i++)
        if (changes[i].means & BIT(means) && is_possible(situation, &changes[i]))
            possible |= BIT(i);

    size_t count = 0;
    for (; count < REMEDY_LIMIT; count++) {
        unsigned lowest = UINT_MAX;
        for (plan chosen = possible; chosen; chosen = (chosen - 1) & possible) {
            struct remedy remedy = remedy_of(situation, chosen);
            unsigned cost = cost_of(situation, chosen);
            if (cost < lowest && is_new(&remedy, remedies, count) &&
                works(situation, means, chosen)) {
                lowest = cost;
                remedies[count] = remedy;
            }
        }
        if (lowest == UINT_MAX)
            break;
    }
    return count;
}
