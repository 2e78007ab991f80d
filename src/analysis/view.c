#include "analysis/view.h"

static const struct named_view {
    const char *name;
    const char *meaning;
    struct view view;
} named_views[] = {
    {"cpu", "on a CPU", {SAMPLE_RUNNING}},
    {"wall", "running or waiting", {0}},
    {"gil", "holding the GIL", {SAMPLE_GIL}},
};

/* A view that combines others goes by the last of them. */
static const struct named_view *nearest(struct view view)
{
    const struct named_view *found = &named_views[1];
    for (size_t i = 0; i < ARRAY_LENGTH(named_views); i++)
        if (named_views[i].view.flags & view.flags)
            found = &named_views[i];
    return found;
}

bool view_accepts(struct view view, uint32_t flags)
{
    return (flags & view.flags) == view.flags;
}

bool view_accepts_sample(struct view view, const struct sample *sample)
{
    return sample->metric == METRIC_TIME && view_accepts(view, sample->flags);
}

const char *view_name(struct view view)
{
    return nearest(view)->name;
}

const char *view_meaning(struct view view)
{
    return nearest(view)->meaning;
}

const char *view_choice(size_t index)
{
    return index < ARRAY_LENGTH(named_views) ? named_views[index].name : NULL;
}

struct view view_at(size_t index)
{
    return named_views[index].view;
}
