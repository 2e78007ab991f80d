#include "cli/target_search.h"

#include <errno.h>
#include <unistd.h>

#include "base/scope.h"
#include "target/sight.h"

/* Several pids may lead to one process. */
static void drop_repeats(struct targets *targets)
{
    SCOPED(map_deinit) struct map seen = {0};
    size_t kept = 0;
    VECTOR_EACH (target, &targets->found) {
        if (!map_get(&seen, (uint64_t)target->pid))
            targets->found.items[kept++] = *target;
        map_set(&seen, (uint64_t)target->pid, 1);
    }
    targets->found.count = kept;
}

static void add_found(struct targets *targets, const resident_list *residents)
{
    VECTOR_EACH (resident, residents)
        VECTOR_PUSH(&targets->found, (struct target){(*resident)->pid, (*resident)->start_time});
}

static bool is_plain_python(const struct process *process)
{
    SCOPED_FREE char *executable = process_link(process, "exe");
    return runtime_is_python_name(executable) && role_of(process, NULL) != ROLE_LAUNCHER;
}

/* Whether a pid means just that process, unless there is a reason to look below it. */
static bool stands_for_itself(const struct targets *targets)
{
    return !selector_filters(&targets->selector) && !targets->selector.all;
}

/* A pid that we know nothing better about is passed on, so that attaching says what is wrong. */
static enum search_result search_pid(struct targets *targets, struct selection *selection,
                                     pid_t pid, struct error *error)
{
    bool itself = stands_for_itself(targets);
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, pid, error)) {
        VECTOR_PUSH(&targets->found, (struct target){pid});
        return itself ? SEARCH_FOUND : SEARCH_FAILED;
    }
    if (process.pid == getpid()) {
        error_set(error, "process %d is this very sidelight; give the job's pid, or no target",
                  pid);
        return SEARCH_FAILED;
    }
    struct target named = {process.pid, proc_read_start_time(process.directory)};
    if (itself && (targets->as_py_spy || targets->subprocesses || is_plain_python(&process))) {
        VECTOR_PUSH(&targets->found, named);
        return SEARCH_FOUND;
    }

    if (!targets->census.residents.count)
        census_take(&targets->census);
    struct resident *resident = census_find(&targets->census, named.pid);
    selection->chosen.count = 0;
    if (resident) {
        census_examine_named(&targets->census, resident);
        selection_make(selection, &targets->selector, &targets->census, resident);
    }
    bool nothing = !selection->chosen.count;
    if (itself && nothing && !targets->waits) {
        VECTOR_PUSH(&targets->found, named);
        return SEARCH_FOUND;
    }
    if (!nothing && selection->is_ambiguous)
        targets->found.count = 0;
    add_found(targets, &selection->chosen);
    return nothing ? SEARCH_NOTHING : selection->is_ambiguous ? SEARCH_AMBIGUOUS : SEARCH_FOUND;
}

enum search_result target_search(struct targets *targets, struct error *error)
{
    SCOPED(selection_deinit) struct selection selection = {.may_wait = targets->waits};
    const struct selector *selector = &targets->selector;
    targets->found.count = 0;
    census_clear(&targets->census);
    enum search_result result = SEARCH_FOUND;
    for (size_t i = 0; i < selector->pids.count && result <= SEARCH_NOTHING; i++) {
        enum search_result next = search_pid(targets, &selection, selector->pids.items[i], error);
        result = MAX(result, next);
    }
    if (!selector->pids.count) {
        if (!sight_check(error))
            return SEARCH_FAILED;
        census_take(&targets->census);
        selection_make(&selection, selector, &targets->census, NULL);
        add_found(targets, &selection.chosen);
        result = selection.is_ambiguous ? SEARCH_AMBIGUOUS : SEARCH_FOUND;
    }
    drop_repeats(targets);
    targets->takes_workers = selection.takes_workers;
    /* With a filter, some of the pids may well have nothing that passes it. */
    if (result == SEARCH_NOTHING && !stands_for_itself(targets))
        result = SEARCH_FOUND;
    return result == SEARCH_FOUND && !targets->found.count ? SEARCH_NOTHING : result;
}

const struct error *target_search_refusal(const struct targets *targets)
{
    /* Ranks, jobs and containers are told by files that a refusal closes. */
    const struct selector *selector = &targets->selector;
    if (!selector->slurm_job && !selector->ranks && !selector->container)
        return NULL;
    VECTOR_EACH (resident, &targets->census.residents)
        if (resident->runtime.problem && resident->runtime.problem->number == EPERM)
            return resident->runtime.problem;
    return NULL;
}

/* Those that the same search would find with --native, other than the programs that called us. */
static size_t count_other_programs(struct targets *targets)
{
    struct selector wider = targets->selector;
    wider.any_program = true;
    if (targets->use != TARGETS_TO_SAMPLE || targets->selector.any_program ||
        !selector_takes_any(&wider))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < MAX(wider.pids.count, 1); i++) {
        SCOPED(selection_deinit) struct selection selection = {0};
        struct resident *below =
            wider.pids.count ? census_find(&targets->census, wider.pids.items[i]) : NULL;
        if (below || !wider.pids.count)
            selection_make(&selection, &wider, &targets->census, below);
        VECTOR_EACH (chosen, &selection.chosen)
            count += !(*chosen)->is_our_ancestor;
    }
    return count;
}

void target_search_explain(struct targets *targets, struct error *error)
{
    const struct selector *selector = &targets->selector;
    size_t others = 0;
    VECTOR_EACH (resident, &targets->census.residents)
        others += census_examine(&targets->census, resident) && !resident->is_our_ancestor;
    SCOPED(buffer_deinit) struct buffer sought = {0};
    selector_describe(selector, &sought);
    error_set(error, "found no %s", buffer_string(&sought));
    const struct error *refusal = target_search_refusal(targets);
    size_t programs = count_other_programs(targets);
    if (refusal)
        error_advise(error, "it may be there, but we %s", refusal->message);
    else if (programs)
        error_advise(error, "add --native for the %zu other program%s%s", programs,
                     programs == 1 ? "" : "s",
                     targets->waits ? "" : ", or --wait if it has yet to start");
    else if (others)
        error_advise(error, "`sidelight ps` shows the %zu process%s in sight", others,
                     others == 1 ? "" : "es");
    else
        error_advise(error, targets->waits ? "check that the job has started"
                                           : "if it has yet to start, add --wait");
    if (!others)
        sight_explain(error);
    if (selector->slurm_job && !targets->is_gathered)
        error_advise(
            error,
            "only this node was searched: `record` and `dump` reach the others if srun is on PATH, "
            "and any command runs on one after `srun --overlap --jobid JOB -N1 -n1 -w NODE --pty`");
}
