#include "analysis/aggregate.h"

enum {
    FLAG_BITS = 8 /* Of a sample's flags, those that a view can ask for. */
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
    VECTOR_DEINIT(&aggregate->pids);
    VECTOR_DEINIT(&aggregate->origins);
    VECTOR_DEINIT(&aggregate->tallies);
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

process_id aggregate_process(struct aggregate *aggregate, const struct sample *sample)
{
    return processes_find(&aggregate->summary.processes, aggregate_pid(aggregate, sample->labels),
                          sample->time);
}

static uint32_t find_origin(struct aggregate *aggregate, const struct sample *sample)
{
    struct origin origin = {.flags = sample->flags & ((1U << FLAG_BITS) - 1)};
    if (aggregate->keeps_labels) {
        origin.labels = sample->labels;
        origin.process = aggregate_process(aggregate, sample);
    }
    uint64_t key = map_key(origin.labels, origin.process << FLAG_BITS | origin.flags);
    uint32_t number = map_get(&aggregate->origin_index, key);
    if (!number) {
        VECTOR_PUSH(&aggregate->origins, origin);
        number = (uint32_t)aggregate->origins.count;
        map_set(&aggregate->origin_index, key, number);
    }
    return number - 1;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct aggregate *aggregate = context;
    if (sample->metric != METRIC_TIME)
        return;
    summary_add_sample(&aggregate->summary, sample);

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
    aggregate->tallies.items[number - 1].count += sample->count;
    aggregate->tallies.items[number - 1].weight += sample->weight;
}

static void add_counter(void *context, const struct counter *counter)
{
    struct aggregate *aggregate = context;
    summary_add_counter(&aggregate->summary, &aggregate->tables, counter);
}

static void add_event(void *context, const struct event *event)
{
    struct aggregate *aggregate = context;
    summary_add_event(&aggregate->summary, &aggregate->tables, event);
}

struct sink aggregate_sink(struct aggregate *aggregate)
{
    return (struct sink){aggregate, add_sample, add_counter, add_event};
}

void aggregate_finish(struct aggregate *aggregate)
{
    summary_finish(&aggregate->summary, &aggregate->tables);
    drop_indexes(aggregate);
}

bool aggregate_in_view(const struct aggregate *aggregate, const struct tally *tally,
                       struct view view)
{
    return view_accepts(view, aggregate->origins.items[tally->origin].flags);
}

uint64_t aggregate_count(const struct aggregate *aggregate, struct view view)
{
    uint64_t count = 0;
    VECTOR_EACH (tally, &aggregate->tallies)
        if (aggregate_in_view(aggregate, tally, view))
            count += tally->count;
    return count;
}
