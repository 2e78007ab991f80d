#include "formats/html_lots.h"

#include "formats/html_packing.h"

#define NEVER UINT32_MAX

enum {
    STEP_LIMIT = 1 << 16,
    SPARE_LOTS = 1 << 17, /* Beyond those of the distinct stacks. */
};

enum lot_kind {
    LOT_ORDINARY,
    LOT_EARLIER,   /* Made before time 0, so it counts only towards the peak. */
    LOT_TEMPORARY, /* Among the ordinary ones too. */
    LOT_KINDS,
};

struct lot_origin {
    labels_id labels;
    uint32_t part;
    enum lot_kind kind;
    bool is_estimated;
    uint64_t end;     /* Of its process, which takes with it what was never freed; or UINT64_MAX. */
    uint32_t sibling; /* The ordinary origin with these labels, which has the `end` of all. */
};

void lots_init(struct lots *lots, struct aggregate *aggregate, uint64_t step_length)
{
    *lots = (struct lots){aggregate, .step_length = step_length,
                          .limit = SPARE_LOTS + 2 * aggregate->tallies.count};
}

void lots_deinit(struct lots *lots)
{
    VECTOR_DEINIT(&lots->origins);
    VECTOR_DEINIT(&lots->all);
    map_deinit(&lots->origin_index);
}

static int compare_lots(const void *one, const void *other)
{
    const struct lot *left = one;
    const struct lot *right = other;
    if (left->origin != right->origin)
        return left->origin < right->origin ? -1 : 1;
    if (left->made != right->made)
        return left->made < right->made ? -1 : 1;
    if (left->stack != right->stack)
        return left->stack < right->stack ? -1 : 1;
    return (left->freed > right->freed) - (left->freed < right->freed);
}

/* Lots that were freed whole are gone after this. */
static void merge_equal(struct lots *lots)
{
    struct lot *all = lots->all.items;
    if (!all)
        return;
    qsort(all, lots->all.count, sizeof *all, compare_lots);
    size_t kept = 0;
    for (size_t i = 0; i < lots->all.count;) {
        struct lot sum = all[i];
        for (i++; i < lots->all.count && compare_lots(&sum, &all[i]) == 0; i++) {
            sum.count += all[i].count;
            sum.bytes += all[i].bytes;
            sum.untouched += all[i].untouched;
        }
        if (sum.count || sum.bytes || sum.untouched)
            all[kept++] = sum;
    }
    lots->all.count = kept;
}

static uint32_t coarser(uint32_t tick)
{
    return tick == NEVER ? NEVER : tick / 4 * 2 + tick % 2;
}

static void coarsen(struct lots *lots)
{
    VECTOR_EACH (lot, &lots->all) {
        lot->made = coarser(lot->made);
        lot->freed = coarser(lot->freed);
    }
    lots->step_length *= 2;
    merge_equal(lots);
}

static void settle(struct lots *lots)
{
    merge_equal(lots);
    while (lots->all.count > lots->limit &&
           lots->step_length <= lots->aggregate->summary.duration / 2)
        coarsen(lots);
    lots->limit = MAX(lots->limit, lots->all.count);
}

static uint32_t add_origin(struct lots *lots, const struct sample *sample, enum lot_kind kind)
{
    struct aggregate *aggregate = lots->aggregate;
    uint64_t key = map_key(sample->labels, aggregate_process(aggregate, sample) * LOT_KINDS + kind);
    if (!map_get(&lots->origin_index, key)) {
        uint32_t part = summary_part(&aggregate->summary, &aggregate->tables, sample->labels);
        VECTOR_PUSH(&lots->origins,
                    (struct lot_origin){sample->labels, part, kind, .end = UINT64_MAX});
        map_set(&lots->origin_index, key, (uint32_t)lots->origins.count);
    }
    return map_get(&lots->origin_index, key) - 1;
}

static uint32_t find_origin(struct lots *lots, const struct sample *sample)
{
    uint32_t ordinary = add_origin(lots, sample, LOT_ORDINARY);
    uint32_t index = sample->metric == METRIC_TEMPORARY ? add_origin(lots, sample, LOT_TEMPORARY)
                     : sample->flags & SAMPLE_EARLIER   ? add_origin(lots, sample, LOT_EARLIER)
                                                        : ordinary;
    lots->origins.items[ordinary].sibling = lots->origins.items[index].sibling = ordinary;
    lots->origins.items[index].is_estimated |= (sample->flags & SAMPLE_ESTIMATED) != 0;
    return index;
}

static uint32_t tick_of(const struct lots *lots, uint32_t origin, uint64_t time)
{
    const struct allocation_views *allocations = &lots->aggregate->allocations;
    uint32_t part = lots->origins.items[origin].part;
    uint64_t peak =
        part < allocations->courses.count ? allocations->courses.items[part].peak_time : 0;
    return 2 * (uint32_t)MIN(time / lots->step_length, STEP_LIMIT) + (time > peak);
}

void lots_add(struct lots *lots, const struct sample *sample)
{
    uint32_t origin = find_origin(lots, sample);
    if (sample->flags & SAMPLE_AT_END) {
        lots->origins.items[lots->origins.items[origin].sibling].end = sample->time;
        return;
    }
    struct lot lot = {origin, tick_of(lots, origin, sample->time), NEVER, sample->stack};
    if (sample->metric >= METRIC_UNTOUCHED) {
        lot.untouched = sample->weight;
    } else {
        lot.bytes = sample->weight;
        lot.count = sample->flags & SAMPLE_UNCOUNTED ? 0 : sample->count;
    }
    if (sample->metric == METRIC_FREED || sample->metric == METRIC_UNTOUCHED_FREED) {
        VECTOR_PUSH(&lots->all, (struct lot){origin, lot.made, NEVER, lot.stack, -lot.count,
                                             -lot.bytes, -lot.untouched});
        lot.freed = tick_of(lots, origin, sample->time + sample->duration);
    } else if (sample->flags & SAMPLE_BRIEF || sample->metric == METRIC_TEMPORARY) {
        lot.freed = lot.made;
    }
    /* Such a record takes back bytes that were touched after all. */
    if (sample->metric != METRIC_UNTOUCHED_FREED || sample->duration)
        VECTOR_PUSH(&lots->all, lot);
    if (lots->all.count > lots->limit + lots->limit / 2)
        settle(lots);
}

void lots_finish(struct lots *lots, struct cells *cells)
{
    settle(lots);
    while (lots->step_length < cells->step_length)
        coarsen(lots);
    cells_coarsen_to(cells, lots->step_length);
}

void lots_write_origins(const struct lots *lots, struct json_writer *json)
{
    static const char *const kinds[LOT_KINDS] = {"ordinary", "earlier", "temporary"};
    const struct lot *lot = lots->all.items;
    json_begin_array(json);
    for (uint32_t i = 0, next = 0; i < lots->origins.count; i++) {
        const struct lot_origin *origin = &lots->origins.items[i];
        uint32_t first = next;
        while (next < lots->all.count && lot[next].origin == i)
            next++;
        if (first == next)
            continue;
        uint64_t end = lots->origins.items[origin->sibling].end;
        json_begin_object(json);
        html_write_labels(&lots->aggregate->tables, origin->labels, json);
        json_string(json_key(json, "kind"), kinds[origin->kind]);
        json_unsigned(json_key(json, "part"), origin->part);
        json_boolean(json_key(json, "estimated"), origin->is_estimated);
        json_unsigned(json_key(json, "ended"), end == UINT64_MAX ? NEVER : tick_of(lots, i, end));
        json_unsigned(json_key(json, "size"), next - first);
        json_end_object(json);
    }
    json_end_array(json);
}

/* A segment that is read without those before it may free what it never allocated. */
static uint64_t at_least_0(uint64_t sum)
{
    return sum > INT64_MAX ? 0 : sum;
}

void lots_pack(const struct lots *lots, const uint32_t *nodes, FILE *packed)
{
    const struct lot *all = lots->all.items;
    size_t count = lots->all.count;
    for (size_t i = 0; i < count; i++)
        html_pack_signed(packed, (int64_t)all[i].made - (i ? all[i - 1].made : 0));
    for (size_t i = 0; i < count; i++)
        html_pack(packed, all[i].freed == NEVER ? 0 : all[i].freed - all[i].made + 1);
    for (size_t i = 0; i < count; i++)
        html_pack_signed(packed, (int64_t)nodes[all[i].stack] - (i ? nodes[all[i - 1].stack] : 0));
    for (size_t i = 0; i < count; i++)
        html_pack(packed, at_least_0(all[i].count));
    for (size_t i = 0; i < count; i++)
        html_pack(packed, at_least_0(all[i].bytes));
    for (size_t i = 0; i < count; i++)
        html_pack(packed, at_least_0(all[i].untouched));
}
