#include "profile/excerpt.h"

void excerpt_init(struct excerpt *excerpt, const struct tables *from, const char *dropped_event)
{
    *excerpt = (struct excerpt){from, dropped_event, .copier = {from, &excerpt->tables}};
    tables_init(&excerpt->tables);
}

void excerpt_deinit(struct excerpt *excerpt)
{
    tables_deinit(&excerpt->tables);
    copier_deinit(&excerpt->copier);
}

static void copy_sample(void *context, const struct sample *given)
{
    struct excerpt *excerpt = context;
    struct sample sample = *given;
    sample.labels = copier_labels(&excerpt->copier, sample.labels);
    sample.stack = copier_stack(&excerpt->copier, sample.stack);
    excerpt->sink.sample(excerpt->sink.context, &sample);
}

static void copy_counter(void *context, const struct counter *given)
{
    struct excerpt *excerpt = context;
    struct counter counter = *given;
    counter.labels = copier_labels(&excerpt->copier, counter.labels);
    counter.name = copier_string(&excerpt->copier, counter.name);
    excerpt->sink.counter(excerpt->sink.context, &counter);
}

static void copy_event(void *context, const struct event *given)
{
    struct excerpt *excerpt = context;
    struct event event = *given;
    if (excerpt->dropped_event &&
        strcmp(tables_string(excerpt->from, event.kind), excerpt->dropped_event) == 0)
        return;
    event.labels = copier_labels(&excerpt->copier, event.labels);
    event.attributes = copier_labels(&excerpt->copier, event.attributes);
    event.kind = copier_string(&excerpt->copier, event.kind);
    excerpt->sink.event(excerpt->sink.context, &event);
}

struct sink excerpt_sink(struct excerpt *excerpt, struct sink sink)
{
    excerpt->sink = sink;
    return (struct sink){excerpt, copy_sample, copy_counter, copy_event};
}
