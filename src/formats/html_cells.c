#include "formats/html_cells.h"

#include "base/heap.h"
#include "formats/html_packing.h"

enum {
    STEP_LIMIT = 1 << 16,
    SPARE_CELLS = 1 << 17, /* Beyond those of the distinct stacks. */
    /* Settling rewrites all cells, so it waits for this many fresh ones, and this part of all. */
    FEWEST_FRESH = 1 << 13,
    FRESH_DIVISOR = 8,
    RECENT_BITS = 14,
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
    buffer_deinit(&cells->settled);
    VECTOR_DEINIT(&cells->fresh);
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

static uint64_t usual_weight(const struct cells *cells, const struct cell *cell)
{
    return cell->count * cells_period(&cells->origins.items[cell->origin]);
}

struct cell_cursor cells_begin(const struct cells *cells)
{
    return (struct cell_cursor){cells, reader_over(cells->settled.data, cells->settled.length)};
}

bool cells_next(struct cell_cursor *cursor)
{
    struct reader *rest = &cursor->rest;
    struct cell *cell = &cursor->cell;
    if (!reader_remaining(rest))
        return false;
    cell->origin += (uint32_t)reader_varint(rest);
    cell->step += (uint32_t)reader_signed_varint(rest);
    cell->stack += (uint32_t)reader_signed_varint(rest);
    cell->count = reader_varint(rest);
    cell->weight = usual_weight(cursor->cells, cell) + (uint64_t)reader_signed_varint(rest);
    return true;
}

/* Takes cells in their order, and writes each when no more can be added to it. */
struct settling {
    const struct cells *cells;
    struct buffer bytes;
    size_t count;
    struct cell written, open;
};

static void write_open_cell(struct settling *settling)
{
    const struct cell *cell = &settling->open;
    struct buffer *bytes = &settling->bytes;
    if (!settling->count)
        return;
    buffer_add_varint(bytes, cell->origin - settling->written.origin);
    buffer_add_signed_varint(bytes, (int64_t)cell->step - settling->written.step);
    buffer_add_signed_varint(bytes, (int64_t)cell->stack - settling->written.stack);
    buffer_add_varint(bytes, cell->count);
    buffer_add_signed_varint(bytes, (int64_t)(cell->weight - usual_weight(settling->cells, cell)));
    settling->written = *cell;
}

static void settle_cell(struct settling *settling, const struct cell *cell)
{
    if (settling->count && absorb(&settling->open, cell))
        return;
    write_open_cell(settling);
    settling->open = *cell;
    settling->count++;
}

static void replace_settled(struct cells *cells, struct settling *settling)
{
    write_open_cell(settling);
    buffer_deinit(&cells->settled);
    cells->settled = settling->bytes;
    cells->count = settling->count;
}

static void sort_fresh(struct cells *cells)
{
    if (cells->fresh.count)
        qsort(cells->fresh.items, cells->fresh.count, sizeof(struct cell), compare_cells);
}

static void settle_fresh(struct cells *cells)
{
    sort_fresh(cells);
    struct settling settling = {cells};
    struct cell_cursor old = cells_begin(cells);
    bool has_old = cells_next(&old);
    VECTOR_EACH (fresh, &cells->fresh) {
        for (; has_old && compare_cells(&old.cell, fresh) < 0; has_old = cells_next(&old))
            settle_cell(&settling, &old.cell);
        settle_cell(&settling, fresh);
    }
    for (; has_old; has_old = cells_next(&old))
        settle_cell(&settling, &old.cell);
    cells->fresh.count = 0;
    replace_settled(cells, &settling);
}

/* With no fresh cells. False if all is in one step already. */
static bool coarsen(struct cells *cells)
{
    uint32_t steps = 0;
    struct settling settling = {cells};
    struct cell_cursor old = cells_begin(cells);
    for (bool has_old = cells_next(&old); has_old; cells->fresh.count = 0) {
        struct cell first = old.cell;
        for (; has_old && old.cell.origin == first.origin && old.cell.step / 2 == first.step / 2;
             has_old = cells_next(&old)) {
            steps |= old.cell.step;
            VECTOR_PUSH(&cells->fresh, old.cell);
            cells->fresh.items[cells->fresh.count - 1].step /= 2;
        }
        sort_fresh(cells);
        VECTOR_EACH (cell, &cells->fresh)
            settle_cell(&settling, cell);
    }
    replace_settled(cells, &settling);
    if (steps) {
        cells->step_length *= 2;
        cells->is_coarsened = true;
    }
    return steps;
}

void cells_finish(struct cells *cells)
{
    settle_fresh(cells);
    while (cells->count > cells->limit && coarsen(cells))
        continue;
    cells->limit = MAX(cells->limit, cells->count);
}

void cells_coarsen_to(struct cells *cells, uint64_t step_length)
{
    while (cells->step_length < step_length && coarsen(cells))
        continue;
    cells->is_coarsened |= cells->step_length < step_length;
    cells->step_length = step_length;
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
    if (*recent < cells->fresh.count && absorb(&cells->fresh.items[*recent], &cell))
        return;
    *recent = (uint32_t)cells->fresh.count;
    VECTOR_PUSH(&cells->fresh, cell);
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
        settle_fresh(cells);
        coarsen(cells);
        cells->splits = 0;
    }
    if (cells->fresh.count > FEWEST_FRESH + cells->count / FRESH_DIVISOR)
        cells_finish(cells);
}

uint64_t cells_period(const struct sample *origin)
{
    return origin->weight / MAX(origin->count, 1);
}

void cells_pack(const struct cells *cells, const uint32_t *nodes, FILE *packed)
{
    struct cell_cursor at = cells_begin(cells);
    bool has_cell = cells_next(&at);
    for (size_t origin = 0; origin < cells->origins.count; origin++) {
        size_t count = 0;
        for (; has_cell && at.cell.origin == origin; has_cell = cells_next(&at))
            count++;
        html_pack(packed, count);
    }
    int64_t last = 0;
    for (at = cells_begin(cells); cells_next(&at); last = at.cell.step)
        html_pack_signed(packed, at.cell.step - last);
    last = 0;
    for (at = cells_begin(cells); cells_next(&at); last = nodes[at.cell.stack])
        html_pack_signed(packed, nodes[at.cell.stack] - last);
    for (at = cells_begin(cells); cells_next(&at);)
        html_pack(packed, at.cell.count);
    for (at = cells_begin(cells); cells_next(&at);)
        html_pack_signed(packed, (int64_t)(at.cell.weight - usual_weight(cells, &at.cell)));
}
