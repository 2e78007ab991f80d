#include "discovery/selection.h"

#include <fcntl.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/cgroup.h"

struct search {
    const struct selector *selector;
    struct census *census;
    struct selection *selection;
    struct resident *first, *end;

    bool lists_members; /* --cgroup is a folder, and these are its pids. */
    struct map members;
    struct cgroup_paths groups; /* Of the resident in hand. */
    bool takes_batch;           /* Processes of the Slurm job that are in no step. */
};

static void search_deinit(struct search *search)
{
    map_deinit(&search->members);
    cgroup_paths_deinit(&search->groups);
}

/* What can be told without examining it. */
static bool is_in_cgroup(struct search *search, const struct resident *resident)
{
    const struct selector *selector = search->selector;
    if (selector->container || (selector->cgroup && !search->lists_members)) {
        SCOPED_FREE char *path = heap_format("/proc/%d", resident->pid);
        SCOPED_CLOSE int directory = open(path, O_PATH | O_CLOEXEC);
        cgroup_paths_read(&search->groups, directory);
    }
    if (search->lists_members)
        return map_get(&search->members, (uint64_t)resident->pid);
    return !selector->cgroup || cgroup_paths_within(&search->groups, selector->cgroup);
}

static bool equals(const char *value, const char *wanted, size_t length)
{
    return value && strlen(value) == length && strncmp(value, wanted, length) == 0;
}

static bool is_in_container(const struct search *search, char *const *identity)
{
    const char *wanted = search->selector->container;
    const char *id = identity[IDENTITY_CONTAINER];
    bool is_hexadecimal = !wanted[strspn(wanted, "0123456789abcdef")];
    return (id && is_hexadecimal && text_starts_with(id, wanted)) ||
           equals(identity[IDENTITY_CONTAINER_NAME], wanted, strlen(wanted)) ||
           cgroup_paths_pass(&search->groups, wanted);
}

static bool is_in_slurm_job(const struct search *search, char *const *identity)
{
    const char *wanted = search->selector->slurm_job;
    size_t length = strcspn(wanted, ".");
    const char *step = wanted[length] ? wanted + length + 1 : NULL;
    if (!equals(identity[IDENTITY_JOB], wanted, length) &&
        !equals(identity[IDENTITY_ARRAY_TASK], wanted, length))
        return false;
    /* Several nodes can share one /proc. If Slurm has started us, we are on one of them. */
    const char *node = getenv("SLURMD_NODENAME");
    if (node && *node && identity[IDENTITY_NODE] && strcmp(node, identity[IDENTITY_NODE]) != 0)
        return false;
    if (search->takes_batch)
        return !identity[IDENTITY_STEP];
    return step ? equals(identity[IDENTITY_STEP], step, strlen(step))
                : identity[IDENTITY_STEP] || identity[IDENTITY_RANK];
}

static bool matches(const struct search *search, const struct resident *resident)
{
    /* A program that calls us has our own command line in its, and the pattern with it. */
    if ((resident->is_our_ancestor || !resident->runtime.kind) &&
        strstr(resident->command, "--match"))
        return false;
    return regexec(search->selector->pattern, resident->command, 0, NULL, 0) == 0;
}

static bool is_flyte(const struct selector *selector, const struct resident *resident)
{
    return resident->role == ROLE_FLYTE_TASK ||
           (selector->whole_jobs && resident->role == ROLE_LAUNCHER &&
            strstr(resident->command, "pyflyte-fast-execute"));
}

/* A launcher that matches stands for the jobs below it, which `by_launcher` says that it is in. */
static bool passes(struct search *search, struct resident *resident, bool by_launcher)
{
    const struct selector *selector = search->selector;
    if (!is_in_cgroup(search, resident))
        return false;
    if (!census_examine(search->census, resident) &&
        !(selector_takes_any(selector) && census_describe(resident)))
        return false;
    char *const *identity = resident->identity.values;
    return (!selector->container || is_in_container(search, identity)) &&
           (!selector->slurm_job || is_in_slurm_job(search, identity)) &&
           (!selector->ranks || selector_has_rank(selector, identity[IDENTITY_RANK])) &&
           (!selector->flyte || is_flyte(selector, resident)) &&
           (!selector->flink || resident->role == ROLE_TASK_MANAGER) &&
           (!selector->match || by_launcher || matches(search, resident));
}

static bool has_runtime_below(struct census *census, struct resident *resident)
{
    for (struct resident *below = resident + 1; below < resident->end; below++)
        if (census_examine(census, below))
            return true;
    return false;
}

/* Everything in a place: a container, a cgroup or all that is in sight. */
static bool asks_for_place(const struct selector *selector)
{
    return (selector->all || selector->container || selector->cgroup) && !selector->match &&
           !selector_asks_for_role(selector);
}

/* Whether it stands for what it has started, or is about to start. */
static bool gives_way(const struct search *search, struct resident *resident)
{
    const struct selector *selector = search->selector;
    if (asks_for_place(selector))
        return false;
    /* With no target, the program that calls us is not what is meant. */
    if (!selector_filters(selector) && !selector->pids.count && resident->is_our_ancestor)
        return true;
    return resident->role == ROLE_LAUNCHER && !selector->whole_jobs &&
           (has_runtime_below(search->census, resident) ||
            (search->selection->may_wait && (selector_filters(selector) || selector->pids.count)));
}

/* For one that is below a chosen process: whether it is more than a worker of its nearest. */
static bool is_other_rank(const struct resident *resident)
{
    const struct resident *above = resident->parent;
    while (!above->runtime.kind)
        above = above->parent;
    return resident->identity.values[IDENTITY_RANK] &&
           !identity_shares(&resident->identity, &above->identity, IDENTITY_RANK);
}

static void collect(struct search *search)
{
    const struct selector *selector = search->selector;
    resident_list *chosen = &search->selection->chosen;
    bool takes_each =
        asks_for_place(selector) || (selector->match && !selector_asks_for_role(selector));
    const struct resident *launcher_end = search->first;
    const struct resident *above = NULL;
    for (struct resident *resident = search->first; resident < search->end; resident++) {
        /* Workers inherit all that tells their parent's role, but a rank may start other ranks. */
        bool is_worker = above && resident < above->end;
        if (is_worker && !takes_each && !selector->slurm_job && !selector->ranks)
            continue;
        if (!passes(search, resident, !is_worker && resident < launcher_end) ||
            (is_worker && !takes_each && !is_other_rank(resident)))
            continue;
        if (gives_way(search, resident)) {
            launcher_end = MAX(launcher_end, resident->end);
        } else if (!resident->runtime.is_starting || !search->selection->may_wait) {
            VECTOR_PUSH(chosen, resident);
            above = is_worker ? above : resident;
        }
    }
}

static bool differ(const struct resident *one, const struct resident *other, enum identity_key key)
{
    return one->identity.values[key] && other->identity.values[key] &&
           !identity_shares(&one->identity, &other->identity, key);
}

bool selection_are_one_job(const struct resident *one, const struct resident *other)
{
    bool ranked = one->identity.values[IDENTITY_RANK] && other->identity.values[IDENTITY_RANK];
    if (one->identity.values[IDENTITY_JOB] || other->identity.values[IDENTITY_JOB])
        return identity_shares(&one->identity, &other->identity, IDENTITY_JOB);
    /* On a node, all pods have the same grandparent. */
    if (differ(one, other, IDENTITY_POD))
        return false;
    /* A wrapper may stand between mpirun and each rank. */
    return ranked && one->parent && other->parent &&
           (one->parent == other->parent ||
            (one->parent->parent && one->parent->parent == other->parent->parent &&
             differ(one, other, IDENTITY_RANK)));
}

static bool is_ambiguous(const struct selector *selector, const resident_list *chosen)
{
    if (selector->all)
        return false;
    bool wants_one = selector->flyte || !selector_filters(selector);
    VECTOR_EACH (resident, chosen) {
        const struct resident *first = chosen->items[0];
        if (*resident == first)
            continue;
        bool has_container = first->identity.values[IDENTITY_CONTAINER];
        if ((wants_one && !selection_are_one_job(first, *resident)) ||
            (selector->container && has_container &&
             !identity_shares(&first->identity, &(*resident)->identity, IDENTITY_CONTAINER)))
            return true;
    }
    return false;
}

/* Beside its ranks, a batch script that is Python is only their launcher. */
static void prefer_ranks(resident_list *chosen)
{
    size_t kept = 0;
    VECTOR_EACH (resident, chosen)
        if ((*resident)->identity.values[IDENTITY_RANK])
            chosen->items[kept++] = *resident;
    chosen->count = kept ? kept : chosen->count;
}

static bool has_srun(const struct search *search)
{
    VECTOR_EACH (chosen, &search->selection->chosen)
        for (struct resident *below = *chosen + 1; below < (*chosen)->end; below++)
            if ((text_starts_with(census_command(below), "srun ") ||
                 strstr(census_command(below), "/srun ")) &&
                !strstr(census_command(below), " --job-name=" SLURM_STEP_NAME))
                return true;
    return false;
}

void selection_make(struct selection *selection, const struct selector *selector,
                    struct census *census, struct resident *below)
{
    SCOPED(search_deinit) struct search search = {selector, census, selection};
    search.first = below ? below : census->residents.items;
    search.end = below ? below->end : search.first + census->residents.count;
    search.lists_members =
        selector->cgroup && cgroup_list_members(selector->cgroup, &search.members);
    search.takes_batch = selector->slurm_job && text_ends_with(selector->slurm_job, ".batch");
    selection->chosen.count = 0;
    collect(&search);

    /* Many jobs have no step: the batch script starts Python itself. */
    if (!selection->chosen.count && selector->slurm_job && !strchr(selector->slurm_job, '.') &&
        !selection->may_wait) {
        search.takes_batch = true;
        collect(&search);
        if (has_srun(&search))
            selection->chosen.count = 0;
    }
    selection->is_ambiguous = is_ambiguous(selector, &selection->chosen);
    bool is_bare = !selector_filters(selector) && !selector->all;
    if (is_bare && !selection->is_ambiguous)
        prefer_ranks(&selection->chosen);
    selection->takes_workers = asks_for_place(selector) || selector->flink || (is_bare && !below);
}

void selection_deinit(struct selection *selection)
{
    VECTOR_DEINIT(&selection->chosen);
}
