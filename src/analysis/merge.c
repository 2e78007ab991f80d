#include "analysis/merge.h"

#include <xxhash.h>

#include "analysis/aggregate.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

struct relabelling {
    labels_id labels;
    stack_id group;
    bool selected; /* Its samples are kept. */
    bool excluded; /* Not even its counters and events are. */
};

void merge_deinit(struct merge *merge)
{
    VECTOR_DEINIT(&merge->relabellings);
    VECTOR_DEINIT(&merge->path);
    map_deinit(&merge->relabelling_index);
    map_deinit(&merge->grouped_stacks);
}

uint64_t merge_key(const struct tables *tables, labels_id labels)
{
    const char *name = tables_label(tables, labels, LABEL_RECORDING);
    return name ? XXH3_64bits(name, strlen(name)) : 0;
}

/* A file that is a merge itself keeps its recordings apart. */
static labels_id add_name(struct merge *merge, labels_id labels)
{
    const char *name = merge->input.name;
    if (!name)
        return labels;
    const char *inner = tables_label(merge->tables, labels, LABEL_RECORDING);
    SCOPED_FREE char *joined = inner ? heap_format("%s:%s", name, inner) : NULL;
    return tables_add_label(merge->tables, labels, LABEL_RECORDING, joined ? joined : name);
}

static struct relabelling relabel(struct merge *merge, labels_id labels)
{
    uint32_t number = map_get(&merge->relabelling_index, labels);
    if (number)
        return merge->relabellings.items[number - 1];
    struct relabelling new = {add_name(merge, labels)};
    new.excluded =
        filter_excludes(merge->filter, merge->tables, new.labels) ||
        (merge->selected && !map_get(merge->selected, merge_key(merge->tables, new.labels)));
    new.selected = filter_selects(merge->filter, merge->tables, new.labels);
    if (merge->adds_group_frames && new.selected)
        new.group = filter_group_frames(merge->filter, merge->tables, new.labels);
    VECTOR_PUSH(&merge->relabellings, new);
    map_set(&merge->relabelling_index, labels, (uint32_t)merge->relabellings.count);
    return new;
}

static stack_id put_under(struct merge *merge, stack_id group, stack_id stack)
{
    struct tables *tables = merge->tables;
    if (!stack)
        return tables_add_stack(tables, group, tables_add_marker(tables, FRAME_NONE_NAME));
    stack_id known = 0;
    for (; stack && !(known = map_get(&merge->grouped_stacks, map_key(group, stack)));
         stack = tables->stacks.items[stack].parent)
        VECTOR_PUSH(&merge->path, stack);
    stack_id grouped = known ? known : group;
    while (merge->path.count) {
        stack = merge->path.items[--merge->path.count];
        grouped = tables_add_stack(tables, grouped, tables->stacks.items[stack].frame);
        map_set(&merge->grouped_stacks, map_key(group, stack), grouped);
    }
    return grouped;
}

static uint64_t align(const struct merge *merge, uint64_t time)
{
    return MIN(time + merge->input.offset, (uint64_t)INT64_MAX);
}

static bool is_late(const struct merge *merge, uint64_t aligned)
{
    return merge->filter->to && aligned >= merge->filter->to;
}

static uint64_t clamp(const struct merge *merge, uint64_t aligned)
{
    aligned = is_late(merge, aligned) ? merge->filter->to : aligned;
    return MAX(aligned, merge->filter->from) - merge->filter->from;
}

static void pass_sample(void *context, const struct sample *given)
{
    struct merge *merge = context;
    struct relabelling new = relabel(merge, given->labels);
    struct sample sample = *given;
    sample.labels = new.labels;
    sample.time = align(merge, sample.time);
    if (!new.selected || !filter_cut(merge->filter, &sample))
        return;
    if (new.group)
        sample.stack = put_under(merge, new.group, sample.stack);
    merge->sink.sample(merge->sink.context, &sample);
}

/* An earlier value still holds when the time asked for begins, but an earlier loss is past. */
static void pass_counter(void *context, const struct counter *given)
{
    struct merge *merge = context;
    struct relabelling new = relabel(merge, given->labels);
    uint64_t time = align(merge, given->time);
    bool is_loss = text_starts_with(tables_string(merge->tables, given->name), COUNTER_LOST_PREFIX);
    if (new.excluded || is_late(merge, time) || (is_loss && time < merge->filter->from))
        return;
    struct counter counter = {clamp(merge, time), given->value, new.labels, given->name};
    merge->sink.counter(merge->sink.context, &counter);
}

static labels_id move_start(struct merge *merge, labels_id attributes)
{
    int64_t unix_time = merge->unix_time >= 0
                            ? merge->unix_time
                            : tables_number_label(merge->tables, attributes, "unix_ns", -1);
    if (unix_time < 0 || !(merge->input.name || merge->filter->from))
        return attributes;
    uint64_t moved = MIN((uint64_t)unix_time + merge->filter->from, (uint64_t)INT64_MAX);
    return tables_add_number_label(merge->tables, attributes, "unix_ns", (int64_t)moved);
}

/* What describes the recording as a whole is kept, at the edge of the time asked for. */
static void pass_event(void *context, const struct event *given)
{
    struct merge *merge = context;
    struct relabelling new = relabel(merge, given->labels);
    uint64_t time = align(merge, given->time);
    const char *kind = tables_string(merge->tables, given->kind);
    bool is_start = strcmp(kind, EVENT_START) == 0;
    bool lasts = is_start || strcmp(kind, EVENT_OUTCOME) == 0 || strcmp(kind, EVENT_NOTE) == 0;
    if (new.excluded || (is_late(merge, time) && !lasts))
        return;
    struct event event = {clamp(merge, time), new.labels, given->attributes, given->kind};
    /* It is about a whole merge, and a name would make it one more of its recordings. */
    const char *about = tables_label(merge->tables, event.attributes, "kind");
    if (!given->labels && about &&
        (strcmp(about, NOTE_UNREADABLE) == 0 || strcmp(about, NOTE_UNANSWERED) == 0))
        event.labels = 0;
    if (is_start)
        event.attributes = move_start(merge, event.attributes);
    merge->sink.event(merge->sink.context, &event);
}

struct sink merge_begin(struct merge *merge, struct merge_input input, struct sink sink)
{
    if (!input.name && filter_is_empty(merge->filter))
        return sink;
    merge->input = input;
    merge->sink = sink;
    merge->relabellings.count = 0;
    map_clear(&merge->relabelling_index);
    return (struct sink){merge, sink.sample ? pass_sample : NULL,
                         sink.counter ? pass_counter : NULL, sink.event ? pass_event : NULL};
}
