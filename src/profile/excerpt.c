#include "profile/excerpt.h"

void excerpt_init(struct excerpt *excerpt, const struct tables *from, const char *dropped_event)
{
    *excerpt = (struct excerpt){from, dropped_event};
    tables_init(&excerpt->tables);
}

void excerpt_deinit(struct excerpt *excerpt)
{
    tables_deinit(&excerpt->tables);
    VECTOR_DEINIT(&excerpt->stacks);
    VECTOR_DEINIT(&excerpt->labels);
    VECTOR_DEINIT(&excerpt->path);
}

static string_id copy_string(struct excerpt *excerpt, string_id string)
{
    return tables_add_string(&excerpt->tables, tables_string(excerpt->from, string));
}

static frame_id copy_frame(struct excerpt *excerpt, frame_id id)
{
    struct frame frame = excerpt->from->frames.items[id];
    string_id *strings[] = {&frame.name, &frame.file, &frame.short_file, &frame.module};
    for (size_t i = 0; i < ARRAY_LENGTH(strings); i++)
        *strings[i] = copy_string(excerpt, *strings[i]);
    return tables_add_frame(&excerpt->tables, frame);
}

static stack_id copy_stack(struct excerpt *excerpt, stack_id stack)
{
    const struct stack_node *nodes = excerpt->from->stacks.items;
    VECTOR_EXTEND(&excerpt->stacks, excerpt->from->stacks.count);
    stack_id *copies = excerpt->stacks.items;
    for (; stack && !copies[stack]; stack = nodes[stack].parent)
        VECTOR_PUSH(&excerpt->path, stack);
    while (excerpt->path.count) {
        stack = excerpt->path.items[--excerpt->path.count];
        copies[stack] = tables_add_stack(&excerpt->tables, copies[nodes[stack].parent],
                                         copy_frame(excerpt, nodes[stack].frame));
    }
    return copies[stack];
}

static labels_id copy_labels(struct excerpt *excerpt, labels_id labels)
{
    const struct label_node *nodes = excerpt->from->labels.items;
    VECTOR_EXTEND(&excerpt->labels, excerpt->from->labels.count);
    labels_id *copies = excerpt->labels.items;
    for (; labels && !copies[labels]; labels = nodes[labels].parent)
        VECTOR_PUSH(&excerpt->path, labels);
    while (excerpt->path.count) {
        labels = excerpt->path.items[--excerpt->path.count];
        copies[labels] = tables_add_label(&excerpt->tables, copies[nodes[labels].parent],
                                          tables_string(excerpt->from, nodes[labels].key),
                                          tables_string(excerpt->from, nodes[labels].value));
    }
    return copies[labels];
}

static void copy_sample(void *context, const struct sample *given)
{
    struct excerpt *excerpt = context;
    struct sample sample = *given;
    sample.labels = copy_labels(excerpt, sample.labels);
    sample.stack = copy_stack(excerpt, sample.stack);
    excerpt->sink.sample(excerpt->sink.context, &sample);
}

static void copy_counter(void *context, const struct counter *given)
{
    struct excerpt *excerpt = context;
    struct counter counter = *given;
    counter.labels = copy_labels(excerpt, counter.labels);
    counter.name = copy_string(excerpt, counter.name);
    excerpt->sink.counter(excerpt->sink.context, &counter);
}

static void copy_event(void *context, const struct event *given)
{
    struct excerpt *excerpt = context;
    struct event event = *given;
    if (excerpt->dropped_event &&
        strcmp(tables_string(excerpt->from, event.kind), excerpt->dropped_event) == 0)
        return;
    event.labels = copy_labels(excerpt, event.labels);
    event.attributes = copy_labels(excerpt, event.attributes);
    event.kind = copy_string(excerpt, event.kind);
    excerpt->sink.event(excerpt->sink.context, &event);
}

struct sink excerpt_sink(struct excerpt *excerpt, struct sink sink)
{
    excerpt->sink = sink;
    return (struct sink){excerpt, copy_sample, copy_counter, copy_event};
}
