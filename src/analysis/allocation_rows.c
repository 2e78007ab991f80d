#include "analysis/allocation_rows.h"

#include <xxhash.h>

#include "analysis/frames.h"
#include "base/scope.h"

void allocation_rows_deinit(struct allocation_rows *rows)
{
    VECTOR_DEINIT(&rows->all);
}

uint64_t allocation_amount(struct allocation_sum sum, struct view view)
{
    return view.weighs_counts ? sum.count : sum.bytes;
}

/* A native leaf is nearly always some allocator's wrapper, which says little. */
static frame_id place_of(const struct tables *tables, stack_id leaf)
{
    for (stack_id stack = leaf; stack; stack = tables->stacks.items[stack].parent)
        if (frame_is_interpreted(&tables->frames.items[tables->stacks.items[stack].frame]))
            return tables->stacks.items[stack].frame;
    return tables->stacks.items[leaf].frame;
}

static struct allocation_row row_of(const struct allocation_site *site, struct frame_merger *merger,
                                    enum allocation_key key)
{
    struct allocation_row row = {0};
    frame_id place =
        key <= ALLOCATIONS_BY_LINE_AND_LABELS ? place_of(merger->tables, site->stack) : 0;
    if (place)
        row.frame = frame_merger_choose(merger, place);
    if (key == ALLOCATIONS_BY_LINE_AND_LABELS)
        row.labels = site->labels;
    if (key == ALLOCATIONS_BY_LINE_AND_LABELS || key == ALLOCATIONS_BY_ALLOCATOR)
        row.allocator = tables_label(merger->tables, site->labels, LABEL_ALLOCATOR);
    if (key == ALLOCATIONS_BY_SIZE)
        row.size_class = allocations_size_class(site->flags);
    return row;
}

struct ranking {
    struct frame_merger merger;
    struct view view;
};

static int compare_rows(const void *one, const void *other, void *context)
{
    const struct ranking *ranking = context;
    const struct allocation_row *left = one;
    const struct allocation_row *right = other;
    if (left->size_class != right->size_class)
        return left->size_class < right->size_class ? -1 : 1;
    uint64_t amounts[] = {allocation_amount(left->sum, ranking->view),
                          allocation_amount(right->sum, ranking->view)};
    if (amounts[0] != amounts[1])
        return amounts[0] > amounts[1] ? -1 : 1;
    int order = frame_merger_compare(&ranking->merger, left->frame, right->frame);
    if (!order)
        order = strcmp(left->allocator ? left->allocator : "",
                       right->allocator ? right->allocator : "");
    return order ? order : (left->labels > right->labels) - (left->labels < right->labels);
}

void allocation_rows_find(struct allocation_rows *rows, const struct allocation_views *allocations,
                          const struct tables *tables, struct view view, enum allocation_key key)
{
    *rows = (struct allocation_rows){0};
    struct ranking ranking = {{tables, LINES_EXACT, true}, view};
    SCOPED(map_deinit) struct map index = {0};
    enum allocation_view which = view_allocations(view);
    VECTOR_EACH (site, &allocations->sites) {
        if (!site->sums[which].bytes && !site->sums[which].count)
            continue;
        struct allocation_row row = row_of(site, &ranking.merger, key);
        uint64_t fields[] = {row.frame, row.labels, row.size_class, (uintptr_t)row.allocator};
        uint64_t hash = XXH3_64bits(fields, sizeof fields);
        if (!map_get(&index, hash)) {
            VECTOR_PUSH(&rows->all, row);
            map_set(&index, hash, (uint32_t)rows->all.count);
        }
        allocation_sum_add(&rows->all.items[map_get(&index, hash) - 1].sum, site->sums[which]);
    }
    if (rows->all.count)
        qsort_r(rows->all.items, rows->all.count, sizeof *rows->all.items, compare_rows, &ranking);
    frame_merger_deinit(&ranking.merger);
}
