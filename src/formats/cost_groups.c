#include "formats/cost_groups.h"

#include "analysis/names.h"
#include "base/heap.h"
#include "base/scope.h"

void cost_groups_deinit(struct cost_groups *groups)
{
    VECTOR_EACH (group, &groups->all)
        hot_functions_deinit(&group->rows);
    VECTOR_DEINIT(&groups->all);
}

const char *cost_group_value(const struct cost_group *group, const struct tables *tables,
                             const char *key)
{
    const char *value = tables_label(tables, group->labels, key);
    return value ? value : GROUP_NONE;
}

static int compare_groups(const void *one, const void *other, void *context)
{
    const struct aggregate *aggregate = context;
    VECTOR_EACH (key, &aggregate->filter->groups) {
        int order = names_compare(cost_group_value(one, &aggregate->tables, *key),
                                  cost_group_value(other, &aggregate->tables, *key));
        if (order)
            return order;
    }
    return 0;
}

static int compare_tallies(const void *one, const void *other, void *context)
{
    const stack_id *keys = context;
    stack_id left = keys[((const struct tally *)one)->origin];
    stack_id right = keys[((const struct tally *)other)->origin];
    return (left > right) - (left < right);
}

void cost_groups_find(struct cost_groups *groups, struct aggregate *aggregate,
                      const struct format_options *options)
{
    SCOPED_FREE stack_id *keys = heap_allocate(aggregate->origins.count, sizeof *keys);
    for (size_t i = 0; i < aggregate->origins.count; i++)
        keys[i] = filter_group_frames(aggregate->filter, &aggregate->tables,
                                      aggregate->origins.items[i].labels);
    __auto_type all = aggregate->tallies;
    if (all.count)
        qsort_r(all.items, all.count, sizeof *all.items, compare_tallies, keys);
    /* The aggregate shows one group's tallies at a time. */
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && compare_tallies(&all.items[first], &all.items[end], keys) == 0)
            end++;
        aggregate->tallies.items = all.items + first;
        aggregate->tallies.count = end - first;
        struct cost_group group = {aggregate->origins.items[all.items[first].origin].labels,
                                   aggregate_count(aggregate, options->view)};
        size_t count = cost_table_find(&group.rows, aggregate, options, SIZE_MAX);
        groups->rows_left_out += count - group.rows.all.count;
        VECTOR_PUSH(&groups->all, group);
    }
    aggregate->tallies = all;
    if (groups->all.count)
        qsort_r(groups->all.items, groups->all.count, sizeof(struct cost_group), compare_groups,
                aggregate);
}
