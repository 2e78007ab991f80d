#include "formats/html_usage.h"

#include "analysis/oom_case.h"
#include "base/clock.h"
#include "formats/html_packing.h"

/* In the order of the page's columns. */
enum kind {
    ANON,
    SHMEM,
    DIRTY,
    KERNEL,
    CACHE,
    SWAP,
    LIMIT,
    PRESSURE,
    HELD,
    KINDS,
};

static const char *counter_name(enum kind kind)
{
    static const enum memory_kind kinds[KINDS] = {
        [ANON] = MEMORY_ANON,     [SHMEM] = MEMORY_SHMEM, [DIRTY] = MEMORY_DIRTY,
        [KERNEL] = MEMORY_KERNEL, [CACHE] = MEMORY_CACHE, [SWAP] = MEMORY_SWAP,
        [HELD] = MEMORY_HELD,
    };
    if (kind == LIMIT)
        return COUNTER_MEMORY_LIMIT;
    return kind == PRESSURE ? COUNTER_MEMORY_PRESSURE : memory_kind_counter(kinds[kind]);
}

enum {
    SLOT_LIMIT = 1 << 15, /* Shared between the recordings, as far as these two allow. */
    MOST_SLOTS = 2048,
    FEWEST_SLOTS = 32,
};

struct state {
    uint64_t time;
    uint64_t levels[KINDS];
};

struct usage_series {
    VECTOR(struct state) points;
    size_t fullest; /* The point that is so in the latest slot. */
    struct state present;
    uint32_t measured; /* A bit for each kind. */
};

void usage_deinit(struct usage *usage)
{
    VECTOR_EACH (series, &usage->parts)
        VECTOR_DEINIT(&series->points);
    VECTOR_DEINIT(&usage->parts);
}

/* A slot keeps its state with the most held, with the highest pressure, and its last. */
static void keep_present(struct usage *usage, uint32_t index)
{
    const struct parts *parts = &usage->aggregate->summary.parts;
    const struct part *part = &parts->all.items[index];
    uint64_t slots = MIN(MAX(SLOT_LIMIT / parts->all.count, FEWEST_SLOTS), MOST_SLOTS);
    uint64_t slot_length = (part->end - MIN(part->start, part->end)) / slots + 1;

    struct usage_series *series = &usage->parts.items[index];
    struct state state = series->present;
    if (!(series->measured & 1U << HELD))
        state.levels[HELD] = state.levels[ANON] + state.levels[SHMEM] + state.levels[KERNEL];
    struct state *fullest = series->points.count ? &series->points.items[series->fullest] : NULL;
    if (!fullest || fullest->time / slot_length != state.time / slot_length) {
        series->fullest = series->points.count;
        VECTOR_PUSH(&series->points, state);
        return;
    }
    uint64_t pressure = MAX(fullest->levels[PRESSURE], state.levels[PRESSURE]);
    if (state.levels[HELD] > fullest->levels[HELD])
        *fullest = state;
    fullest->levels[PRESSURE] = pressure;
    series->points.count = series->fullest + 1;
    if (memcmp(fullest, &state, sizeof state) != 0)
        VECTOR_PUSH(&series->points, state);
}

bool usage_add_counter(struct usage *usage, const struct counter *counter)
{
    const char *name = tables_string(&usage->aggregate->tables, counter->name);
    enum kind kind = ANON;
    while (kind < KINDS && strcmp(name, counter_name(kind)) != 0)
        kind++;
    if (kind == KINDS)
        return false;
    struct aggregate *aggregate = usage->aggregate;
    uint32_t part = summary_part(&aggregate->summary, &aggregate->tables, counter->labels);
    VECTOR_EXTEND(&usage->parts, (size_t)part + 1);
    struct usage_series *series = &usage->parts.items[part];
    /* The counters of one reading have one time, and the state is whole only after the last. */
    if (series->measured && counter->time > series->present.time)
        keep_present(usage, part);
    series->present.time = MAX(series->present.time, counter->time);
    series->present.levels[kind] = (uint64_t)MAX(counter->value, 0);
    series->measured |= 1U << kind;
    return true;
}

/* Sizes are in KiB, and each is the difference from the one before, which compresses well. */
static void write_column(const struct usage_series *series, enum kind kind,
                         struct json_writer *json)
{
    if (kind != HELD && !(series->measured & 1U << kind)) {
        json_null(json);
        return;
    }
    json_begin_array(json);
    int64_t before = 0;
    VECTOR_EACH (point, &series->points) {
        int64_t level = (int64_t)(point->levels[kind] >> (kind == PRESSURE ? 0 : 10));
        json_integer(json, level - before);
        before = level;
    }
    json_end_array(json);
}

static void write_series(const struct usage_series *series, struct json_writer *json)
{
    json_begin_array(json_key(json, "milliseconds"));
    uint64_t before = 0;
    VECTOR_EACH (point, &series->points) {
        json_unsigned(json, point->time / MILLISECOND - before);
        before = point->time / MILLISECOND;
    }
    json_end_array(json);
    json_begin_array(json_key(json, "levels"));
    for (enum kind kind = ANON; kind < KINDS; kind++)
        write_column(series, kind, json);
    json_end_array(json);
}

void usage_write(struct usage *usage, struct json_writer *json)
{
    const struct parts *parts = &usage->aggregate->summary.parts;
    VECTOR_EXTEND(&usage->parts, parts->all.count);
    json_begin_array(json);
    for (uint32_t i = 0; i < parts->all.count; i++) {
        const struct part *part = &parts->all.items[i];
        if (usage->parts.items[i].measured)
            keep_present(usage, i);
        json_begin_object(json);
        html_write_labels(&usage->aggregate->tables, part->labels, json);
        json_string(json_key(json, "recording"), part->name ? part->name : "");
        json_string(json_key(json, "key"), parts->all.count > 1 && parts->key ? parts->key : "");
        json_number(json_key(json, "end"), clock_seconds(part->end));
        write_series(&usage->parts.items[i], json);
        json_end_object(json);
    }
    json_end_array(json);
}
