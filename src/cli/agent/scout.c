#include "cli/agent/scout.h"

#include "base/clock.h"
#include "base/scope.h"
#include "cli/message.h"
#include "target/sight.h"

/* A pause between looks is this many times the CPU time of the last, within these bounds. */
#define PAUSE_FACTOR 500
#define SHORTEST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)

void scout_deinit(struct scout *scout)
{
    VECTOR_DEINIT(&scout->roots);
    census_deinit(&scout->census);
    if (scout->is_active)
        pid_counter_deinit(&scout->pids);
}

/* `below` is NULL for all that is in sight. Returns false if several jobs match where one may. */
static bool choose(struct scout *scout, struct resident *below, resident_list *chosen)
{
    SCOPED(selection_deinit) struct selection selection = {.may_wait = true};
    selection_make(&selection, &scout->targets->selector, &scout->census, below);
    scout->targets->takes_workers = selection.takes_workers;
    for (size_t i = 0; !selection.is_ambiguous && i < selection.chosen.count; i++)
        VECTOR_PUSH(chosen, selection.chosen.items[i]);
    return !selection.is_ambiguous;
}

static bool search(struct scout *scout, resident_list *chosen)
{
    census_update(&scout->census, scout->looked = clock_now());
    if (!scout->roots.count)
        return choose(scout, NULL, chosen);
    bool is_clear = true;
    scout->has_lost_roots = true;
    VECTOR_EACH (root, &scout->roots) {
        struct resident *below = census_find(&scout->census, root->pid);
        if (!below || below->start_time != root->start_time)
            continue;
        scout->has_lost_roots = false;
        is_clear &= choose(scout, below, chosen);
    }
    return is_clear;
}

static bool add_roots(struct scout *scout, struct error *error)
{
    VECTOR_EACH (pid, &scout->targets->selector.pids) {
        SCOPED(process_deinit) struct process process;
        if (!process_init(&process, *pid, error))
            return false;
        VECTOR_PUSH(&scout->roots,
                    (struct target){process.pid, proc_read_start_time(process.directory)});
    }
    return true;
}

static void announce(const struct scout *scout, size_t count)
{
    SCOPED(buffer_deinit) struct buffer sought = {0};
    selector_describe(&scout->targets->selector, &sought);
    struct error words;
    if (count)
        error_set(&words, "following %zu process%s, and each later %s", count,
                  count == 1 ? "" : "es", buffer_string(&sought));
    else
        error_set(&words, "waiting for a %s", buffer_string(&sought));
    if (!count && !scout->roots.count)
        sight_explain(&words);
    message_print("%s", words.message);
}

int scout_init(struct scout *scout, struct sampling *sampling)
{
    struct targets *targets = &sampling->targets;
    const struct selector *selector = &targets->selector;
    *scout = (struct scout){.targets = targets};
    if (targets->program || (selector->pids.count && !selector_filters(selector) && !selector->all))
        return sampling_find(sampling);
    scout->is_active = true;
    pid_counter_init(&scout->pids);
    struct error error;
    if (!sight_check(&error) || !add_roots(scout, &error))
        return message_failure(&error);

    resident_list chosen = {0};
    bool is_clear = search(scout, &chosen);
    size_t count = chosen.count;
    VECTOR_DEINIT(&chosen);
    /* This lists the jobs, or gives up after --wait=SECONDS. */
    int status = !is_clear || targets->patience ? targets_find(targets) : EXIT_DONE;
    if (is_clear && !targets->patience)
        announce(scout, count);
    targets->found.count = 0;
    census_deinit(&targets->census);
    sampling->recorder.subprocesses |= targets->takes_workers;
    sampling->recorder.heading.title = "";
    scout->looked = 0;
    return status;
}

static bool has_work(struct scout *scout, uint64_t now)
{
    return pid_counter_changed_at(&scout->pids, now) >= scout->looked ||
           now >= scout->census.check_due;
}

bool scout_look(struct scout *scout, struct family *family)
{
    uint64_t now = clock_now();
    if (!scout->is_active || now < scout->due)
        return true;
    uint64_t began = clock_thread_time();
    resident_list chosen = {0};
    if (has_work(scout, now) && !search(scout, &chosen))
        message_warn("there are several jobs now where one was meant, so no new one is followed "
                     "while that lasts; add --all to follow them all");
    VECTOR_EACH (resident, &chosen) {
        family_offer(family, (*resident)->pid, (*resident)->start_time);
        (*resident)->is_followed = true;
    }
    VECTOR_DEINIT(&chosen);
    uint64_t pause = PAUSE_FACTOR * (clock_thread_time() - began);
    scout->due = clock_now() + MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    return !scout->has_lost_roots;
}

uint64_t scout_pause(const struct scout *scout)
{
    return scout->is_active ? scout->due - MIN(clock_now(), scout->due) : NO_DEADLINE;
}
