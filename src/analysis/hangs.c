#include "analysis/hangs.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

#define SHORTEST_HANG (SECOND / 2)
#define CERTAIN_HANG (60 * SECOND)

/* A wait no longer than the worker has come out of before is a part of its work. */
static bool has_lasted(const struct worker_thread *thread, uint64_t length, uint64_t earlier)
{
    uint64_t watched = thread->last - thread->first;
    return length >= SHORTEST_HANG && (length >= CERTAIN_HANG || length >= watched / 2 ||
                                       (length >= watched / 5 && length / 2 >= earlier));
}

static struct standing judge(const struct workers *workers, const struct worker_thread *thread,
                             uint64_t latest)
{
    const struct worker *worker = &workers->all.items[thread->worker - 1];
    const struct outcome *outcome = &workers_part(workers, thread->labels)->outcome;
    const struct recorded_process *process =
        processes_get(&workers->aggregate->summary.processes, thread->process);
    const struct history *history = thread->history;
    bool is_over = (process && process->ended) || strcmp(outcome->kind, "exited") == 0 ||
                   outcome_is_of_code(outcome) || outcome->signal != NOT_MEASURED;
    /* A wait that timed out is followed by a moment of dying. */
    bool timed_out = is_over && stay_length(&history->longest) > stay_length(&history->stay) &&
                     thread->last - history->longest.until <= stay_length(&history->longest) / 10;
    const struct stay *stay = timed_out ? &history->longest : &history->stay;
    struct standing standing = {workers->kind->key, worker->name, true, stay->stack,
                                PROGRESS_MOVING};
    if (has_lasted(thread, stay_length(stay),
                   timed_out ? history->next_longest : stay_length(&history->longest))) {
        standing.progress = progress_of_stay(stay);
        standing.still_for = stay_length(stay);
    }
    bool left_early = thread->last + MAX(SHORTEST_HANG, (latest - thread->first) / 10) < latest;
    if (worker->succeeded || (is_over && left_early && standing.progress != PROGRESS_STUCK))
        standing.progress = PROGRESS_ENDED;
    return standing;
}

static void find_hang(struct workers *workers, struct standings *standings)
{
    /* By worker: its main thread, or of several the one that was seen last. */
    SCOPED_FREE const struct worker_thread **mains =
        heap_allocate(workers->all.count, sizeof(struct worker_thread *));
    uint64_t latest = 0;
    VECTOR_EACH (thread, &workers->threads) {
        if (!thread->is_main)
            continue;
        latest = MAX(latest, thread->last);
        if (!mains[thread->worker - 1] || thread->last > mains[thread->worker - 1]->last)
            mains[thread->worker - 1] = thread;
    }
    for (size_t i = 0; i < workers->all.count; i++)
        if (mains[i])
            VECTOR_PUSH(&standings->threads, judge(workers, mains[i], latest));
    if (standings->threads.count > 1 && standings_show_hang(standings))
        standings_group(standings, &workers->whereabouts);
}

/* One recording of a few ranks is one node's, and --where leaves ranks out on purpose. */
static void find_missing(struct workers *workers, struct standings *standings)
{
    struct aggregate *aggregate = workers->aggregate;
    if (strcmp(workers->kind->key, LABEL_RANK) != 0 || aggregate->summary.parts.all.count < 2 ||
        (aggregate->filter && (aggregate->filter->conditions.count || aggregate->filter->to)))
        return;
    SCOPED(names_deinit) struct names present = {0};
    int64_t world_size = 0;
    VECTOR_EACH (worker, &workers->all) {
        VECTOR_PUSH(&present.all, worker->name);
        int64_t size = tables_number_label(&aggregate->tables, worker->labels, LABEL_WORLD_SIZE, 0);
        world_size = MAX(world_size, size);
    }
    /* A rank may have been recorded and have no samples. */
    VECTOR_EACH (process, &aggregate->summary.processes.all) {
        const char *rank = tables_label(&aggregate->tables, process->labels, LABEL_RANK);
        if (rank && !command_is_launcher(process->command))
            VECTOR_PUSH(&present.all, rank);
    }
    standings_find_missing(standings, &aggregate->tables, &present, world_size);
}

void hangs_find(struct workers *workers, struct standings *standings)
{
    if (workers->kind->can_hang && !workers->aggregate->summary.omits_waiting)
        find_hang(workers, standings);
    find_missing(workers, standings);
}
