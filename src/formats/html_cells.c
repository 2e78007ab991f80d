#include "formats/html_cells.h"

#include "base/heap.h"
#include "formats/html_packing.h"

enum {
    STEP_LIMIT = 1 << 16,
    SPARE_CELLS =
        1 << 17, /* Beyond those of the distinct stacks. Sorting takes 64 bytes for each. */
    RECENT_BITS = 16,
    /* A sample that spans many steps costs as much as many, so these bound the work. */
    SPLITS_PER_SAMPLE = 16,
    SPLIT_LIMIT = 1 << 24,
};

void cells_init(struct cells *cells, uint64_t interval, uint64_t duration, size_t distinct)
{
    *cells = (struct cells){.step_length = MAX(interval, 1),
                            .limit = SPARE_CELLS + 2 * distinct,
                            .recent = heap_allocate(1 << RECENT_BITS, sizeof(uint32_t))};
    for (; duration / cells->step_length >= STEP_LIMIT; cells->step_length *= 2)
        cells->is_coarsened = true;
}

void cells_deinit(struct cells *cells)
{
    VECTOR_DEINIT(&cells->origins);
    VECTOR_DEINIT(&cells->all);
    map_deinit(&cells->origin_index);
    free(cells->recent);
}

static int compare_cells(const void *one, const void *other)
{
    const struct cell *left = one;
    const struct cell *right = other;
    if (left->origin != right->origin)
        return left->origin < right->origin ? -1 : 1;
    if (left->step != right->step)
        return left->step < right->step ? -1 : 1;
    return (left->stack > right->stack) - (left->stack < right->stack);
}

static bool absorb(struct cell *into, const struct cell *cell)
{
    if (compare_cells(into, cell) != 0)
        return false;
    into->count += cell->count;
    into->weight += cell->weight;
    return true;
}

static void merge_equal(struct cells *cells)
{
    if (!cells->all.count)
        return;
    struct cell *all = cells->all.items;
    qsort(all, cells->all.count, sizeof *all, compare_cells);
    size_t last = 0;
    for (size_t i = 1; i < cells->all.count; i++)
        if (!absorb(&all[last], &all[i]))
            all[++last] = all[i];
    cells->all.count = last + 1;
}

/* False if all is in one step already. */
static bool coarsen(struct cells *cells)
{
    uint32_t steps = 0;
    VECTOR_EACH (cell, &cells->all) {
        steps |= cell->step;
        cell->step /= 2;
    }
    if (steps) {
        cells->step_length *= 2;
        cells->is_coarsened = true;
    }
    return steps;
}

void cells_finish(struct cells *cells)
{
    do
        merge_equal(cells);
    while (cells->all.count > cells->limit && coarsen(cells));
    cells->limit = MAX(cells->limit, cells->all.count);
}

static uint32_t find_origin(struct cells *cells, const struct sample *sample)
{
    uint64_t key = map_key(sample->labels, sample->metric << 16 ^ sample->flags);
    if (!map_get(&cells->origin_index, key)) {
        VECTOR_PUSH(&cells->origins, *sample);
        map_set(&cells->origin_index, key, (uint32_t)cells->origins.count);
    }
    return map_get(&cells->origin_index, key) - 1;
}

static void add_cell(struct cells *cells, struct cell cell)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = (map_key(cell.origin, cell.stack) * golden + cell.step) * golden;
    uint32_t *recent = &cells->recent[hash >> (64 - RECENT_BITS)];
    if (*recent < cells->all.count && absorb(&cells->all.items[*recent], &cell))
        return;
    *recent = (uint32_t)cells->all.count;
    VECTOR_PUSH(&cells->all, cell);
}

static uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    __extension__ typedef unsigned __int128 wide;
    return denominator ? (uint64_t)((wide)value * numerator / denominator) : 0;
}

/* The observations are taken to be evenly spaced, and each goes whole to the step that it is in. */
void cells_add(struct cells *cells, const struct sample *sample)
{
    uint32_t origin = find_origin(cells, sample);
    uint64_t gaps = sample->count - 1;
    for (uint64_t done = 0, next = 0; done < sample->count; done = next, cells->splits++) {
        uint64_t step = (sample->time + scale(sample->duration, done, gaps)) / cells->step_length;
        uint64_t room = (step + 1) * cells->step_length - 1 - sample->time;
        next = room >= sample->duration || step >= STEP_LIMIT
                   ? sample->count
                   : MAX(scale(room, gaps, sample->duration), done) + 1;
        uint64_t weight =
            scale(sample->weight, next, sample->count) - scale(sample->weight, done, sample->count);
        add_cell(cells, (struct cell){origin, (uint32_t)MIN(step, STEP_LIMIT), sample->stack,
                                      next - done, weight});
    }
    cells->splits -= MIN(cells->splits, SPLITS_PER_SAMPLE);
    if (cells->splits > SPLIT_LIMIT) {
        coarsen(cells);
        cells->splits = 0;
    }
    if (cells->all.count > cells->limit + cells->limit / 4)
        cells_finish(cells);
}

uint64_t cells_period(const struct sample *origin)
{
    return origin->weight / MAX(origin->count, 1);
}

void cells_pack(const struct cells *cells, const uint32_t *nodes, FILE *packed)
{
    const struct cell *all = cells->all.items;
    size_t count = cells->all.count;
    for (size_t origin = 0, i = 0; origin < cells->origins.count; origin++) {
        size_t first = i;
        while (i < count && all[i].origin == origin)
            i++;
        html_pack(packed, i - first);
    }
    for (size_t i = 0; i < count; i++)
        html_pack_signed(packed, (int64_t)all[i].step - (i ? all[i - 1].step : 0));
    for (size_t i = 0; i < count; i++)
        html_pack_signed(packed, (int64_t)nodes[all[i].stack] - (i ? nodes[all[i - 1].stack] : 0));
    for (size_t i = 0; i < count; i++)
        html_pack(packed, all[i].count);
    for (size_t i = 0; i < count; i++) {
        uint64_t usual = all[i].count * cells_period(&cells->origins.items[all[i].origin]);
        html_pack_signed(packed, (int64_t)(all[i].weight - usual));
    }
}
