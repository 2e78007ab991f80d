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
    {"peak", "alive at the peak", UNIT_BYTES, {0, METRIC_PEAK}},
    {"leaks", "alive at the end", UNIT_BYTES, {0, METRIC_LEAKS}},
    {"allocated", "allocated", UNIT_BYTES, {0, METRIC_ALLOCATED}},
    {"temporary", "freed almost at once", UNIT_BYTES, {0, METRIC_TEMPORARY}},
};

static const uint32_t allocation_metrics[ALLOCATION_VIEWS] = {METRIC_PEAK, METRIC_LEAKS,
                                                              METRIC_ALLOCATED, METRIC_TEMPORARY};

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
    if (view.weighs_counts) {
        found.unit = UNIT_EVENTS;
        found.meaning = view.metric == METRIC_ALLOCATED ? "in all" : found.meaning;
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
    /* It counts only towards the peak, so it gets a metric that no view has. */
    if (sample->metric == METRIC_ALLOCATED && sample->flags & SAMPLE_EARLIER)
        view.metric = METRIC_FREED;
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

struct view view_of_allocations(enum allocation_view which)
{
    return (struct view){0, allocation_metrics[which]};
}

enum allocation_view view_allocations(struct view view)
{
    enum allocation_view which = 0;
    while (which < ALLOCATION_VIEWS && allocation_metrics[which] != view.metric)
        which++;
    return which;
}

bool view_is_of_allocations(struct view view)
{
    return view_allocations(view) < ALLOCATION_VIEWS;
}

bool view_is_of_live_allocations(struct view view)
{
    return view.metric == METRIC_PEAK || view.metric == METRIC_LEAKS;
}

bool view_is_of_memory(struct view view)
{
    return view.metric == METRIC_GROWTH || view_is_of_allocations(view);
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
    return view.weighs_counts ? "allocations" : names[view_unit(view)];
}

const char *view_choice(size_t index)
{
    return index < ARRAY_LENGTH(named_views) ? named_views[index].name : NULL;
}

struct view view_at(size_t index)
{
    return named_views[index].view;
}
