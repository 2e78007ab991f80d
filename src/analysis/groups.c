#include "analysis/groups.h"

#include "analysis/aggregate.h"
#include "analysis/frames.h"
#include "analysis/whereabouts.h"
#include "base/heap.h"
#include "base/scope.h"

void groups_deinit(struct groups *groups)
{
    VECTOR_DEINIT(&groups->all);
}

static int compare_largest_first(const void *one, const void *other)
{
    const struct group *left = one;
    const struct group *right = other;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return (left->frames > right->frames) - (left->frames < right->frames);
}

static frame_id leaf_of(const struct aggregate *aggregate, struct whereabouts_cache *cache,
                        stack_id stack)
{
    const struct tables *tables = &aggregate->tables;
    if (aggregate->summary.has_unasked_native && whereabouts_of(cache, stack).has_interpreted)
        while (frame_is_native(tables, tables->stacks.items[stack].frame))
            stack = tables->stacks.items[stack].parent;
    return tables->stacks.items[stack].frame;
}

void groups_find(struct groups *groups, struct aggregate *aggregate, struct view view)
{
    if (!aggregate->filter || !aggregate->filter->groups.count)
        return;
    struct tables *tables = &aggregate->tables;
    SCOPED_FREE stack_id *frames = heap_allocate(aggregate->origins.count, sizeof *frames);
    for (size_t i = 0; i < aggregate->origins.count; i++)
        frames[i] =
            filter_group_frames(aggregate->filter, tables, aggregate->origins.items[i].labels);

    SCOPED(frame_merger_deinit) struct frame_merger merger = {tables, LINES_FUNCTION, true};
    SCOPED(whereabouts_cache_deinit) struct whereabouts_cache cache = {tables};
    SCOPED(map_deinit)
    struct map index = {0}; /* A group by its frames; a count by those and a function. */
    VECTOR(uint64_t) counts = {0};
    VECTOR_EACH (tally, &aggregate->tallies) {
        if (!aggregate_in_view(aggregate, tally, view))
            continue;
        stack_id own = frames[tally->origin];
        if (!map_get(&index, map_key(0, own))) {
            VECTOR_PUSH(&groups->all,
                        (struct group){aggregate->origins.items[tally->origin].labels, own});
            map_set(&index, map_key(0, own), (uint32_t)groups->all.count);
        }
        frame_id function = frame_merger_choose(&merger, leaf_of(aggregate, &cache, tally->stack));
        if (!map_get(&index, map_key(own, function)))
            map_set(&index, map_key(own, function), (uint32_t)counts.count + 1);
        uint32_t number = map_get(&index, map_key(own, function));
        VECTOR_EXTEND(&counts, number);
        counts.items[number - 1] += tally->count;

        struct group *group = &groups->all.items[map_get(&index, map_key(0, own)) - 1];
        group->count += tally->count;
        if (counts.items[number - 1] > group->hottest_count) {
            group->hottest = function;
            group->hottest_count = counts.items[number - 1];
        }
    }
    VECTOR_DEINIT(&counts);
    if (groups->all.count)
        qsort(groups->all.items, groups->all.count, sizeof(struct group), compare_largest_first);
}
