#include "formats/html_curves.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    POINT_LIMIT = 1 << 16, /* Shared between the curves, as far as these two allow. */
    MOST_SLOTS = 2048,
    FEWEST_SLOTS = 32,
};

void curves_deinit(struct curves *curves)
{
    VECTOR_EACH (curve, &curves->all)
        VECTOR_DEINIT(&curve->points);
    VECTOR_DEINIT(&curves->all);
    map_deinit(&curves->index);
}

void curve_add(struct curve *curve, const struct counter *counter, uint64_t slot_length)
{
    /* The first point stays where the curve began. */
    struct curve_point *last =
        curve->points.count > 1 ? &curve->points.items[curve->points.count - 1] : NULL;
    if (last && counter->time / slot_length <= last->time / slot_length)
        *last =
            (struct curve_point){MAX(last->time, counter->time), MAX(last->peak, counter->value),
                                 counter->time >= last->time ? counter->value : last->last};
    else
        VECTOR_PUSH(&curve->points,
                    (struct curve_point){counter->time, counter->value, counter->value});
}

void curves_add(struct curves *curves, const struct counter *counter)
{
    const char *name = tables_string(curves->tables, counter->name);
    if (text_starts_with(name, COUNTER_LOST_PREFIX) || strcmp(name, COUNTER_CPU) == 0 ||
        strcmp(name, COUNTER_ALIVE) == 0)
        return;
    uint64_t key = map_key(counter->labels, counter->name);
    if (!map_get(&curves->index, key)) {
        VECTOR_PUSH(&curves->all, (struct curve){counter->name, counter->labels});
        map_set(&curves->index, key, (uint32_t)curves->all.count);
    }
    struct curve *curve = &curves->all.items[map_get(&curves->index, key) - 1];
    uint64_t slots = MIN(MAX(POINT_LIMIT / curves->all.count, FEWEST_SLOTS), MOST_SLOTS);
    curve_add(curve, counter, curves->duration / slots + 1);
}

void curves_write_points(const struct curve *curve, struct json_writer *json)
{
    json_begin_array(json);
    VECTOR_EACH (point, &curve->points) {
        json_number(json, clock_seconds(point->time - point->time % MILLISECOND));
        json_integer(json, point->peak);
        json_integer(json, point->last);
    }
    json_end_array(json);
}
