#include "analysis/standings.h"

#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"

enum {
    WORLD_LIMIT = 1 << 20
};

const char *progress_name(enum progress progress)
{
    static const char *const names[] = {"stuck", "spinning", "slow", "moving", "ended"};
    return names[progress];
}

enum progress progress_of_stay(const struct stay *stay)
{
    double waiting = (double)stay->waiting / (double)(stay->count + stay->strays);
    if (waiting >= 0.8)
        return PROGRESS_STUCK;
    return waiting <= 0.2 ? PROGRESS_SPINNING : PROGRESS_MOVING;
}

void standings_deinit(struct standings *standings)
{
    VECTOR_EACH (group, &standings->groups)
        names_deinit(&group->names);
    VECTOR_DEINIT(&standings->groups);
    VECTOR_DEINIT(&standings->threads);
    names_deinit(&standings->missing);
}

static int compare_threads(const void *one, const void *other)
{
    const struct standing *left = one;
    const struct standing *right = other;
    if (left->is_main != right->is_main)
        return left->is_main ? -1 : 1;
    if (left->progress != right->progress)
        return left->progress < right->progress ? -1 : 1;
    if (left->place != right->place)
        return left->place < right->place ? -1 : 1;
    return strcmp(left->key, right->key);
}

static int compare_groups(const void *one, const void *other)
{
    const struct stack_group *left = one;
    const struct stack_group *right = other;
    if (left->first.is_main != right->first.is_main)
        return left->first.is_main ? -1 : 1;
    if (left->names.all.count != right->names.all.count)
        return left->names.all.count < right->names.all.count ? -1 : 1;
    int order = names_compare(left->names.all.items[0], right->names.all.items[0]);
    if (!order && left->first.progress == right->first.progress)
        order = (left->first.stack > right->first.stack) - (left->first.stack < right->first.stack);
    return order ? order : compare_threads(&left->first, &right->first);
}

bool standings_show_hang(const struct standings *standings)
{
    VECTOR_EACH (thread, &standings->threads)
        if (thread->is_main && thread->progress == PROGRESS_STUCK)
            return true;
    return false;
}

static frame_id find_landmark(struct whereabouts_cache *cache, stack_id stack)
{
    struct whereabouts where = whereabouts_of(cache, stack);
    if (where.collective && !where.works_within)
        return where.collective;
    return cache->tables->stacks.items[where.own ? where.own : where.interpreted].frame;
}

static size_t count_code_frames(const struct tables *tables, stack_id stack)
{
    size_t count = 0;
    for (; stack; stack = tables->stacks.items[stack].parent)
        count += tables->frames.items[tables->stacks.items[stack].frame].kind != FRAME_MARKER;
    return count;
}

void standings_group(struct standings *standings, struct whereabouts_cache *cache)
{
    if (!standings->threads.count)
        return;
    bool hangs = standings_show_hang(standings);
    VECTOR_EACH (thread, &standings->threads) {
        if (hangs && thread->is_main && thread->progress == PROGRESS_MOVING)
            thread->progress = PROGRESS_SLOW;
        if (thread->progress == PROGRESS_ENDED)
            thread->stack = 0;
        /* The native frames of a thread that runs are never the same twice. */
        thread->stack =
            thread->progress == PROGRESS_STUCK && !whereabouts_of(cache, thread->stack).collective
                ? thread->stack
                : whereabouts_of(cache, thread->stack).interpreted;
        thread->place = whereabouts_place(cache, thread->stack);
    }
    qsort(standings->threads.items, standings->threads.count, sizeof(struct standing),
          compare_threads);
    VECTOR_EACH (thread, &standings->threads) {
        if (thread == standings->threads.items || compare_threads(thread - 1, thread) != 0)
            VECTOR_PUSH(
                &standings->groups,
                (struct stack_group){*thread, .landmark = find_landmark(cache, thread->stack)});
        struct stack_group *group = &standings->groups.items[standings->groups.count - 1];
        group->first.still_for = MIN(group->first.still_for, thread->still_for);
        if (count_code_frames(cache->tables, thread->stack) >
            count_code_frames(cache->tables, group->first.stack))
            group->first.stack = thread->stack;
        group->threads++;
        VECTOR_PUSH(&group->names.all, thread->name);
    }
    VECTOR_EACH (group, &standings->groups)
        names_sort(&group->names);
    qsort(standings->groups.items, standings->groups.count, sizeof(struct stack_group),
          compare_groups);
}

void standings_find_missing(struct standings *standings, struct tables *tables,
                            const struct names *present, int64_t world_size)
{
    SCOPED(map_deinit) struct map seen = {0};
    int64_t end = world_size;
    VECTOR_EACH (name, &present->all) {
        int64_t rank = 0;
        if (!text_to_integer(*name, &rank) || rank < 0)
            return;
        map_set(&seen, (uint64_t)rank, 1);
        end = world_size > 0 ? end : MAX(end, rank);
    }
    if (end > WORLD_LIMIT)
        return;
    standings->world_size = MAX(world_size, 0);
    for (int64_t rank = 0; rank < end; rank++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, rank);
        if (!map_get(&seen, (uint64_t)rank))
            VECTOR_PUSH(&standings->missing.all,
                        tables_string(tables, tables_add_string(tables, name)));
    }
}
