#include "analysis/parts.h"

#include <math.h>

#include "analysis/names.h"
#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

void parts_deinit(struct parts *parts)
{
    VECTOR_DEINIT(&parts->all);
    VECTOR_DEINIT(&parts->outcomes);
    map_deinit(&parts->by_name);
    map_deinit(&parts->by_labels);
}

struct part *parts_find(struct parts *parts, const struct tables *tables, labels_id labels)
{
    uint32_t number = map_get(&parts->by_labels, labels);
    if (number)
        return &parts->all.items[number - 1];
    const char *name = tables_label(tables, labels, LABEL_RECORDING); /* Interned. */
    /* A recording's own outcome has no labels, even if the user gave it one of this key. */
    number = name ? map_get(&parts->by_name, (uintptr_t)name) : parts->all.count > 0;
    if (!number) {
        struct part part = {name, .outcome = {"cut_short", NOT_MEASURED, NOT_MEASURED}};
        VECTOR_PUSH(&parts->all, part);
        number = (uint32_t)parts->all.count;
        map_set(&parts->by_name, (uintptr_t)name, number);
    }
    map_set(&parts->by_labels, labels, number);
    return &parts->all.items[number - 1];
}

/* Those labels of `one` that `other` has too. */
static labels_id intersect(struct tables *tables, labels_id one, labels_id other)
{
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, one, &list);
    labels_id shared = 0;
    VECTOR_EACH (label, &list.all)
        if (tables_label(tables, other, tables_string(tables, label->key)) ==
            tables_string(tables, label->value))
            shared = tables_add_label_node(tables,
                                           (struct label_node){shared, label->key, label->value});
    return shared;
}

static void adopt_labels(struct part *part, struct tables *tables, labels_id labels)
{
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, labels, &list);
    VECTOR_EACH (label, &list.all) {
        const char *key = tables_string(tables, label->key);
        if (strcmp(key, LABEL_PID) != 0 && strcmp(key, LABEL_PROCESS) != 0 &&
            !tables_label(tables, part->labels, key))
            part->labels = tables_add_label_node(
                tables, (struct label_node){part->labels, label->key, label->value});
    }
}

/* A launcher lacks the rank that it hands out, so only processes with a runtime count, if any has.
 */
static void add_shared_labels(struct parts *parts, struct tables *tables,
                              const struct processes *processes)
{
    SCOPED_FREE struct shared {
        labels_id labels;
        int standing; /* Of the processes so far: 0 for none, 2 if they have a runtime, else 1. */
    } *shared = heap_allocate(parts->all.count, sizeof *shared);
    VECTOR_EACH (process, &processes->all) {
        struct shared *own = &shared[parts_find(parts, tables, process->labels) - parts->all.items];
        int standing = process->runtime ? 2 : 1;
        if (standing > own->standing)
            *own = (struct shared){process->labels, standing};
        else if (standing == own->standing)
            own->labels = intersect(tables, own->labels, process->labels);
    }
    for (size_t i = 0; i < parts->all.count; i++)
        adopt_labels(&parts->all.items[i], tables, shared[i].labels);
}

static bool tells_apart(const struct parts *parts, const struct tables *tables, const char *key)
{
    SCOPED(map_deinit) struct map seen = {0};
    VECTOR_EACH (part, &parts->all) {
        const char *value = tables_label(tables, part->labels, key);
        if (!value || map_get(&seen, (uintptr_t)value))
            return false;
        map_set(&seen, (uintptr_t)value, 1);
    }
    return true;
}

static const char *choose_key(const struct parts *parts, const struct tables *tables)
{
    static const char *const keys[] = {"rank", "flyte_index", "array_task", "pod", LABEL_HOST};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (tells_apart(parts, tables, keys[i]))
            return keys[i];
    return LABEL_RECORDING;
}

bool outcome_is_success(const struct outcome *outcome)
{
    return (strcmp(outcome->kind, "exited") == 0 && outcome->exit_code <= 0) ||
           strcmp(outcome->kind, "returned") == 0;
}

bool outcome_is_of_code(const struct outcome *outcome)
{
    return strcmp(outcome->kind, "returned") == 0 || strcmp(outcome->kind, "raised") == 0;
}

static size_t mildness(const struct outcome *outcome)
{
    static const char *const kinds[] = {OUTCOME_OOM_KILLED, "signaled",  "raised",
                                        "exited",           "cut_short", "running"};
    size_t index = 0;
    while (index < ARRAY_LENGTH(kinds) && strcmp(outcome->kind, kinds[index]) != 0)
        index++;
    return outcome_is_success(outcome) ? ARRAY_LENGTH(kinds) + 1 : index;
}

static int compare_outcomes(const struct outcome *left, const struct outcome *right)
{
    if (mildness(left) != mildness(right))
        return mildness(left) < mildness(right) ? -1 : 1;
    if (left->signal != right->signal)
        return left->signal < right->signal ? -1 : 1;
    if (left->exit_code != right->exit_code)
        return left->exit_code < right->exit_code ? -1 : 1;
    return strcmp(left->kind, right->kind);
}

static int compare_parts(const void *one, const void *other)
{
    return compare_outcomes(&((const struct part *)one)->outcome,
                            &((const struct part *)other)->outcome);
}

/* A launcher ends the other workers when one fails, so the rarest failure is the likeliest cause.
 */
static int compare_worst_first(const void *one, const void *other)
{
    const struct outcome *left = one;
    const struct outcome *right = other;
    size_t failure = mildness(&(struct outcome){"exited", 1});
    if (mildness(left) <= failure && mildness(right) <= failure && left->count != right->count)
        return left->count < right->count ? -1 : 1;
    return compare_outcomes(left, right);
}

static void group_outcomes(struct parts *parts, struct tables *tables)
{
    size_t count = parts->all.count;
    SCOPED_FREE struct part *sorted = heap_allocate(count, sizeof *sorted);
    memcpy(sorted, parts->all.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_parts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        SCOPED(names_deinit) struct names names = {0};
        for (; end < count && compare_parts(&sorted[first], &sorted[end]) == 0; end++) {
            const char *value = tables_label(tables, sorted[end].labels, parts->key);
            VECTOR_PUSH(&names.all, value ? value : "?");
        }
        struct outcome outcome = sorted[first].outcome;
        outcome.count = end - first;
        SCOPED(buffer_deinit) struct buffer who = {0};
        names_add_phrase(&who, parts->key, &names);
        if (count > 1)
            outcome.who = tables_string(tables, tables_add_string(tables, buffer_string(&who)));
        VECTOR_PUSH(&parts->outcomes, outcome);
    }
    qsort(parts->outcomes.items, parts->outcomes.count, sizeof(struct outcome),
          compare_worst_first);
}

labels_id parts_finish(struct parts *parts, struct tables *tables,
                       const struct processes *processes)
{
    parts_find(parts, tables, 0); /* Even an empty recording is one. */
    add_shared_labels(parts, tables, processes);
    labels_id shared = parts->all.items[0].labels;
    for (size_t i = 1; i < parts->all.count; i++)
        shared = intersect(tables, shared, parts->all.items[i].labels);
    parts->key = choose_key(parts, tables);
    if (parts->all.count > 1)
        parts->place = tells_apart(parts, tables, LABEL_HOST) ? LABEL_HOST : LABEL_RECORDING;
    group_outcomes(parts, tables);
    return shared;
}

/* The highest, so that no sample counts for less than one. */
double parts_common_rate(const struct parts *parts)
{
    double lowest = INFINITY;
    double highest = 0;
    VECTOR_EACH (part, &parts->all) {
        if (!part->weight)
            continue;
        double rate =
            part->rate > 0 ? part->rate : (double)part->count / clock_seconds(part->weight);
        lowest = fmin(lowest, rate);
        highest = fmax(highest, rate);
    }
    return highest > lowest * 1.0001 ? highest : 0;
}
