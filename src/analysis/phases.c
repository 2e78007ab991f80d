#include "analysis/phases.h"

void phases_deinit(struct phases *phases)
{
    VECTOR_DEINIT(&phases->all);
}

/* Until they are finished, `end` holds the place in the file, which keeps the sort stable. */
void phases_add_event(struct phases *phases, uint32_t part, const struct tables *tables,
                      const struct event *event)
{
    struct recorded_phase phase = {tables_label(tables, event->attributes, "name"), part,
                                   event->time, phases->all.count};
    if (phase.name && *phase.name)
        VECTOR_PUSH(&phases->all, phase);
}

static int compare_earliest_first(const void *one, const void *other)
{
    const struct recorded_phase *left = one;
    const struct recorded_phase *right = other;
    if (left->part != right->part)
        return left->part < right->part ? -1 : 1;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->end > right->end) - (left->end < right->end);
}

void phases_finish(struct phases *phases, const struct parts *parts)
{
    struct recorded_phase *all = phases->all.items;
    size_t count = phases->all.count;
    if (!count)
        return;
    qsort(all, count, sizeof *all, compare_earliest_first);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct recorded_phase phase = all[i];
        bool is_last = i + 1 == count || all[i + 1].part != phase.part;
        phase.end = is_last ? parts->all.items[phase.part].end : all[i + 1].start;
        /* Strings are interned. */
        if (kept && all[kept - 1].part == phase.part && all[kept - 1].name == phase.name)
            all[kept - 1].end = phase.end;
        else if (is_last || phase.end > phase.start)
            all[kept++] = phase;
    }
    phases->all.count = kept;
}
