#include "analysis/view.h"

#include "base/text.h"

static const struct named_view {
    const char *name;
    const char *meaning;
    enum view_unit unit;
    struct view view;
} named_views[] = {
    {"cpu", "on a CPU", UNIT_SAMPLES, {SAMPLE_RUNNING}},
    {"wall", "running or waiting", UNIT_SAMPLES, {0}},
    {"gil", "holding the GIL", UNIT_SAMPLES, {SAMPLE_GIL}},
    {"growth", "of resident memory gained", UNIT_BYTES, {0, METRIC_GROWTH}},
};

/* A view that combines others goes by the last of them. */
static struct named_view describe(struct view view)
{
    if (view.event) {
        /* pprof's names for memory are alloc_space and inuse_space. */
        bool bytes = text_ends_with(view.event, "_space") || text_ends_with(view.event, "bytes");
        return (struct named_view){view.event, view.event, bytes ? UNIT_BYTES : UNIT_EVENTS};
    }
    struct named_view found = named_views[1];
    for (size_t i = 0; i < ARRAY_LENGTH(named_views); i++) {
        struct view known = named_views[i].view;
        if (view_includes(known, view) && (known.flags || !view.flags))
            found = named_views[i];
    }
    return found;
}

bool view_includes(struct view view, struct view narrowest)
{
    if (view.metric == METRIC_ANY)
        return true;
    /* Strings are interned. */
    return view.metric == narrowest.metric && view.event == narrowest.event &&
           (narrowest.flags & view.flags) == view.flags;
}

bool view_accepts(struct view view, uint32_t flags)
{
    return view_includes(view, (struct view){flags});
}

struct view view_of_sample(const struct tables *tables, const struct sample *sample)
{
    struct view view = {sample->flags, sample->metric};
    if (sample->metric == METRIC_EVENT) {
        static const char unnamed[] = "events";
        const char *name = tables_label(tables, sample->labels, LABEL_EVENT);
        view.event = name && *name ? name : unnamed;
    }
    return view;
}

bool view_accepts_sample(struct view view, const struct tables *tables, const struct sample *sample)
{
    return view_includes(view, view_of_sample(tables, sample));
}

bool view_knows_metric(uint32_t metric)
{
    for (size_t i = 0; i < ARRAY_LENGTH(named_views); i++)
        if (named_views[i].view.metric == metric)
            return true;
    return metric == METRIC_EVENT;
}

const char *view_name(struct view view)
{
    return describe(view).name;
}

const char *view_meaning(struct view view)
{
    return describe(view).meaning;
}

enum view_unit view_unit(struct view view)
{
    return describe(view).unit;
}

const char *view_unit_name(struct view view)
{
    static const char *const names[] = {"samples", "events", "bytes"};
    return names[view_unit(view)];
}

const char *view_choice(size_t index)
{
    return index < ARRAY_LENGTH(named_views) ? named_views[index].name : NULL;
}

struct view view_at(size_t index)
{
    return named_views[index].view;
}
