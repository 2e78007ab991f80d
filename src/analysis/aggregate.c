#include "analysis/aggregate.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"

enum {
    FLAG_BITS = 8,         /* Of a sample's flags, those that a view can ask for. */
    PID_STRIDE = 10000000, /* Above any pid, and leaves its digits readable. */
};

void aggregate_init(struct aggregate *aggregate, bool keeps_labels)
{
    *aggregate = (struct aggregate){.keeps_labels = keeps_labels};
    tables_init(&aggregate->tables);
    summary_init(&aggregate->summary);
}

static void drop_indexes(struct aggregate *aggregate)
{
    map_deinit(&aggregate->origin_index);
    map_deinit(&aggregate->tally_index);
}

void aggregate_deinit(struct aggregate *aggregate)
{
    drop_indexes(aggregate);
    map_deinit(&aggregate->pid_numbers);
    map_deinit(&aggregate->pid_uses);
    VECTOR_DEINIT(&aggregate->pids);
    VECTOR_DEINIT(&aggregate->origins);
    VECTOR_DEINIT(&aggregate->tallies);
    allocation_views_deinit(&aggregate->allocations);
    summary_deinit(&aggregate->summary);
    tables_deinit(&aggregate->tables);
}

int64_t aggregate_pid(struct aggregate *aggregate, labels_id labels)
{
    VECTOR_EXTEND(&aggregate->pids, (size_t)labels + 1);
    int64_t *pid = &aggregate->pids.items[labels];
    if (!*pid)
        *pid = tables_number_label(&aggregate->tables, labels, LABEL_PID, NOT_MEASURED);
    return *pid;
}

int64_t aggregate_distinct_pid(struct aggregate *aggregate, labels_id labels)
{
    int64_t pid = aggregate_pid(aggregate, labels);
    if (aggregate->summary.parts.all.count < 2)
        return pid;
    uint32_t low = (uint32_t)MAX(pid, 0);
    uint64_t key = map_key(summary_part(&aggregate->summary, &aggregate->tables, labels), low);
    if (!map_get(&aggregate->pid_numbers, key)) {
        map_set(&aggregate->pid_uses, low, map_get(&aggregate->pid_uses, low) + 1);
        map_set(&aggregate->pid_numbers, key, map_get(&aggregate->pid_uses, low));
    }
    return low + (int64_t)(map_get(&aggregate->pid_numbers, key) - 1) * PID_STRIDE;
}

const char *aggregate_place(const struct aggregate *aggregate, labels_id labels)
{
    const char *key = aggregate->summary.parts.place;
    return key ? tables_label(&aggregate->tables, labels, key) : NULL;
}

process_id aggregate_process(struct aggregate *aggregate, const struct sample *sample)
{
    struct summary *summary = &aggregate->summary;
    return processes_find(&summary->processes,
                          summary_part(summary, &aggregate->tables, sample->labels),
                          aggregate_pid(aggregate, sample->labels), sample->time);
}

static uint32_t find_origin(struct aggregate *aggregate, const struct sample *sample)
{
    struct origin origin = {.view = view_of_sample(&aggregate->tables, sample)};
    origin.view.flags &= (1U << FLAG_BITS) - 1;
    if (!(sample->flags & SAMPLE_RUNNING))
        origin.wait = tables_label(&aggregate->tables, sample->labels, LABEL_WAIT);
    if (aggregate->keeps_labels) {
        origin.labels = sample->labels;
        origin.process = aggregate_process(aggregate, sample);
    }
    uint64_t fields[] = {origin.labels,
                         origin.process,
                         origin.view.flags,
                         origin.view.metric,
                         (uintptr_t)origin.view.event,
                         (uintptr_t)origin.wait};
    uint64_t key = XXH3_64bits(fields, sizeof fields);
    uint32_t number = map_get(&aggregate->origin_index, key);
    if (!number) {
        VECTOR_PUSH(&aggregate->origins, origin);
        number = (uint32_t)aggregate->origins.count;
        map_set(&aggregate->origin_index, key, number);
    }
    return number - 1;
}

static void add_tally(void *context, const struct sample *sample)
{
    struct aggregate *aggregate = context;
    struct view view = view_of_sample(&aggregate->tables, sample);
    if (!view_knows_metric(view.metric))
        return;
    summary_add_sample(&aggregate->summary, &aggregate->tables, sample);

    struct tables *tables = &aggregate->tables;
    stack_id stack = sample->stack;
    if (!stack)
        stack = tables_add_stack(tables, 0, tables_add_marker(tables, FRAME_NONE_NAME));
    uint32_t origin = find_origin(aggregate, sample);
    uint32_t number = map_get(&aggregate->tally_index, map_key(origin, stack));
    if (!number) {
        VECTOR_PUSH(&aggregate->tallies, (struct tally){.origin = origin, .stack = stack});
        number = (uint32_t)aggregate->tallies.count;
        map_set(&aggregate->tally_index, map_key(origin, stack), number);
    }
    struct tally *tally = &aggregate->tallies.items[number - 1];
    if (view_is_of_allocations(view)) {
        tally->count += aggregate->weighs_counts ? allocations_in(sample) : sample->weight;
        tally->allocations += allocations_in(sample);
        return;
    }
    tally->count += sample->metric == METRIC_TIME ? sample->count : sample->weight;
    tally->weight += sample->weight;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct aggregate *aggregate = context;
    if (allocations_is_record(sample))
        allocation_views_add_sample(
            &aggregate->allocations,
            summary_part(&aggregate->summary, &aggregate->tables, sample->labels), sample);
    add_tally(aggregate, sample);
}

static void add_counter(void *context, const struct counter *counter)
{
    struct aggregate *aggregate = context;
    aggregate->has_resident_sizes |=
        strcmp(tables_string(&aggregate->tables, counter->name), "rss_bytes") == 0;
    summary_add_counter(&aggregate->summary, &aggregate->tables, counter);
}

static void add_event(void *context, const struct event *event)
{
    struct aggregate *aggregate = context;
    allocation_views_add_event(&aggregate->allocations, &aggregate->tables, event);
    summary_add_event(&aggregate->summary, &aggregate->tables, event);
}

struct sink aggregate_sink(struct aggregate *aggregate)
{
    return (struct sink){aggregate, add_sample, add_counter, add_event};
}

/* What rounding takes from one tally goes to the next, so that many small ones add up right. */
static void rescale(struct aggregate *aggregate)
{
    double carried = 0;
    VECTOR_EACH (tally, &aggregate->tallies) {
        if (!tally->weight || !aggregate_in_view(aggregate, tally, VIEW_WALL))
            continue;
        double exact = clock_seconds(tally->weight) * aggregate->common_rate + carried;
        tally->count = (uint64_t)fmin(fmax(round(exact), 1), 0x1p62);
        carried = fmin(fmax(exact - (double)tally->count, -0.5), 0.5);
    }
}

void aggregate_finish(struct aggregate *aggregate)
{
    allocation_views_finish(&aggregate->allocations);
    allocation_views_send(&aggregate->allocations, &aggregate->tables,
                          (struct sink){aggregate, add_tally});
    summary_finish(&aggregate->summary, &aggregate->tables);
    drop_indexes(aggregate);
    aggregate->common_rate = parts_common_rate(&aggregate->summary.parts);
    if (aggregate->common_rate > 0)
        rescale(aggregate);
}

struct view aggregate_qualify(const struct aggregate *aggregate, struct view view)
{
    if (view_is_of_allocations(view)) {
        view.weighs_counts = aggregate->weighs_counts;
        view.is_estimate = aggregate->allocations.are_estimated;
    }
    return view;
}

bool aggregate_view_at(const struct aggregate *aggregate, size_t index, struct view *view)
{
    const struct summary *summary = &aggregate->summary;
    for (size_t i = 0; view_choice(i); i++) {
        *view = aggregate_qualify(aggregate, view_at(i));
        bool measured = view->flags || view->metric != METRIC_TIME || !summary->omits_waiting;
        if (measured && aggregate_count(aggregate, *view) && !index--)
            return true;
    }
    VECTOR_EACH (total, &summary->totals) {
        *view = total->view;
        if (view->event && !index--)
            return true;
    }
    return false;
}

bool aggregate_in_view(const struct aggregate *aggregate, const struct tally *tally,
                       struct view view)
{
    return view_includes(view, aggregate->origins.items[tally->origin].view);
}

uint64_t aggregate_count(const struct aggregate *aggregate, struct view view)
{
    uint64_t count = 0;
    VECTOR_EACH (tally, &aggregate->tallies)
        if (aggregate_in_view(aggregate, tally, view))
            count += tally->count;
    return count;
}
