#include "analysis/filter.h"

#include "analysis/allocation_views.h"
#include "analysis/names.h"
#include "base/heap.h"
#include "base/scope.h"

void filter_deinit(struct filter *filter)
{
    VECTOR_EACH (condition, &filter->conditions)
        free(condition->key);
    VECTOR_DEINIT(&filter->conditions);
    VECTOR_DEINIT(&filter->groups);
}

bool filter_is_empty(const struct filter *filter)
{
    return !filter->conditions.count && !filter->groups.count && !filter->from && !filter->to;
}

static bool allows(const struct filter *filter, const char *key, const char *value)
{
    bool required = false;
    bool found = false;
    VECTOR_EACH (condition, &filter->conditions) {
        if (strcmp(condition->key, key) != 0)
            continue;
        bool matches = value && names_list_has(condition->value, value);
        if (condition->negated && matches)
            return false;
        required |= !condition->negated;
        found |= matches;
    }
    return found || !required;
}

bool filter_selects(const struct filter *filter, const struct tables *tables, labels_id labels)
{
    VECTOR_EACH (condition, &filter->conditions)
        if (!allows(filter, condition->key, tables_label(tables, labels, condition->key)))
            return false;
    return true;
}

bool filter_excludes(const struct filter *filter, const struct tables *tables, labels_id labels)
{
    VECTOR_EACH (condition, &filter->conditions) {
        const char *value = tables_label(tables, labels, condition->key);
        if (value && !allows(filter, condition->key, value))
            return true;
    }
    return false;
}

static uint64_t scale(uint64_t value, uint64_t part, uint64_t whole)
{
    return (uint64_t)((__uint128_t)value * part / whole);
}

/* A record's observations are taken to be evenly spaced. */
static uint64_t observations_before(const struct sample *sample, uint64_t time)
{
    if (time <= sample->time)
        return 0;
    if (time - sample->time > sample->duration)
        return sample->count;
    __uint128_t steps = (__uint128_t)(time - sample->time) * (sample->count - 1);
    return MAX((uint64_t)((steps + sample->duration - 1) / sample->duration), 1);
}

/* What was allocated before the time asked for may still be alive at its peak. */
static bool cut_allocations(const struct filter *filter, struct sample *sample)
{
    uint64_t end = sample->time + sample->duration;
    if (filter->to && end >= filter->to)
        return false;
    if (sample->time < filter->from) {
        if (sample->metric == METRIC_TEMPORARY || sample->flags & SAMPLE_BRIEF)
            return false;
        sample->flags |= SAMPLE_EARLIER;
        sample->time = filter->from;
        sample->duration = MAX(end, filter->from) - filter->from;
    }
    sample->time -= filter->from;
    return true;
}

bool filter_cut(const struct filter *filter, struct sample *sample)
{
    if (allocations_is_record(sample))
        return cut_allocations(filter, sample);
    uint64_t first = observations_before(sample, filter->from);
    uint64_t end = filter->to ? observations_before(sample, filter->to) : sample->count;
    if (first >= end)
        return false;
    if (end - first < sample->count) {
        uint64_t start = scale(sample->duration, first, sample->count - 1);
        sample->duration = scale(sample->duration, end - 1, sample->count - 1) - start;
        sample->time += start;
        sample->weight =
            scale(sample->weight, end, sample->count) - scale(sample->weight, first, sample->count);
        sample->count = end - first;
    }
    sample->time -= filter->from;
    return true;
}

stack_id filter_group_frames(const struct filter *filter, struct tables *tables, labels_id labels)
{
    stack_id stack = 0;
    VECTOR_EACH (key, &filter->groups) {
        const char *value = tables_label(tables, labels, *key);
        SCOPED_FREE char *name = heap_format("%s=%s", *key, value ? value : GROUP_NONE);
        stack = tables_add_stack(tables, stack, tables_add_marker(tables, name));
    }
    return stack;
}
