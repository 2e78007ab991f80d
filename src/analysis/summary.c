#include "analysis/summary.h"

#include "base/text.h"

/* These are listed even when nothing was lost to them. */
static const char *const standing_reasons[] = {"torn", "late"};

void summary_init(struct summary *summary)
{
    *summary = (struct summary){
        .unix_time = NOT_MEASURED,
        .outcome = {"cut_short", NOT_MEASURED, NOT_MEASURED},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(standing_reasons); i++)
        VECTOR_PUSH(&summary->losses, (struct loss){standing_reasons[i], 0});
}

void summary_deinit(struct summary *summary)
{
    VECTOR_DEINIT(&summary->losses);
    VECTOR_DEINIT(&summary->findings);
    VECTOR_DEINIT(&summary->operators.all);
    VECTOR_DEINIT(&summary->totals);
    standings_deinit(&summary->standings);
    groups_deinit(&summary->groups);
    memory_summary_deinit(&summary->memory);
    parts_deinit(&summary->parts);
    phases_deinit(&summary->phases);
    map_deinit(&summary->total_index);
    processes_deinit(&summary->processes);
    map_deinit(&summary->loss_index);
    map_deinit(&summary->finding_index);
}

uint32_t summary_part(struct summary *summary, const struct tables *tables, labels_id labels)
{
    const struct part *part = parts_find(&summary->parts, tables, labels);
    return (uint32_t)(part - summary->parts.all.items);
}

static struct part *reach(struct summary *summary, const struct tables *tables, labels_id labels,
                          uint64_t time)
{
    struct part *part = parts_find(&summary->parts, tables, labels);
    part->end = MAX(part->end, time);
    summary->duration = MAX(summary->duration, time);
    return part;
}

static struct view_total *find_total(struct summary *summary, struct view view)
{
    uint64_t key = (uintptr_t)view.event;
    if (!map_get(&summary->total_index, key)) {
        VECTOR_PUSH(&summary->totals, (struct view_total){{0, view.metric, view.event}});
        map_set(&summary->total_index, key, (uint32_t)summary->totals.count);
    }
    return &summary->totals.items[map_get(&summary->total_index, key) - 1];
}

void summary_add_sample(struct summary *summary, const struct tables *tables,
                        const struct sample *sample)
{
    struct part *part = reach(summary, tables, sample->labels, sample->time + sample->duration);
    if (sample->metric == METRIC_TIME) {
        summary->kept += sample->count;
        part->count += sample->count;
        part->weight += sample->weight;
    } else if (sample->metric == METRIC_EVENT) {
        struct view_total *total = find_total(summary, view_of_sample(tables, sample));
        total->count += sample->count;
        total->weight += sample->weight;
    }
}

static struct loss *find_loss(struct summary *summary, string_id name, const char *reason)
{
    for (size_t i = 0; i < ARRAY_LENGTH(standing_reasons); i++)
        if (strcmp(reason, standing_reasons[i]) == 0)
            return &summary->losses.items[i];
    if (!map_get(&summary->loss_index, name)) {
        map_set(&summary->loss_index, name, (uint32_t)summary->losses.count);
        VECTOR_PUSH(&summary->losses, (struct loss){reason, 0});
    }
    return &summary->losses.items[map_get(&summary->loss_index, name)];
}

void summary_add_counter(struct summary *summary, const struct tables *tables,
                         const struct counter *counter)
{
    reach(summary, tables, counter->labels, counter->time);
    memory_summary_add_counter(&summary->memory, summary_part(summary, tables, counter->labels),
                               tables, counter);
    const char *name = tables_string(tables, counter->name);
    if (!text_starts_with(name, COUNTER_LOST_PREFIX))
        processes_add_counter(&summary->processes, summary_part(summary, tables, counter->labels),
                              tables, counter);
    else if (counter->value > 0)
        find_loss(summary, counter->name, name + strlen(COUNTER_LOST_PREFIX))->count +=
            (uint64_t)counter->value;
}

static void add_start(struct summary *summary, struct part *part, const struct tables *tables,
                      const struct event *event)
{
    part->labels = event->labels;
    part->start = event->time;
    summary->has_unasked_native |=
        tables_number_label(tables, event->attributes, "unasked_native", 0) != 0;
    part->omits_waiting = tables_number_label(tables, event->attributes, "waiting", 1) == 0;
    const char *rate = tables_label(tables, event->attributes, "rate");
    if (!rate || !text_to_number(rate, &part->rate) || part->rate < 0)
        part->rate = 0;

    bool is_first = part == summary->parts.all.items;
    const char *engine = tables_label(tables, event->attributes, "engine");
    summary->engine = is_first || engine == summary->engine ? engine : "mixed";
    if (is_first || !summary->title)
        summary->title = tables_label(tables, event->attributes, "title");
    if (is_first) {
        summary->default_view = tables_label(tables, event->attributes, "view");
        summary->unix_time =
            tables_number_label(tables, event->attributes, "unix_ns", NOT_MEASURED);
    }
}

static void add_outcome(struct part *part, const struct tables *tables, labels_id attributes)
{
    const char *kind = tables_label(tables, attributes, "kind");
    if (!kind)
        return;
    part->outcome = (struct outcome){
        .kind = kind,
        .exit_code = tables_number_label(tables, attributes, "exit_code", NOT_MEASURED),
        .signal = tables_number_label(tables, attributes, "signal", NOT_MEASURED),
        .is_growing = tables_label(tables, attributes, "growing") != NULL,
    };
}

/* What several recordings of a merge have noted is said once, and is then nobody's. */
static void add_note(struct summary *summary, const struct part *part, const struct tables *tables,
                     const struct event *event)
{
    const char *kind = tables_label(tables, event->attributes, "kind");
    const char *text = tables_label(tables, event->attributes, "text");
    if (!text)
        return;
    uint64_t key = map_key(part->name ? 0 : event->labels, event->attributes);
    uint32_t number = map_get(&summary->finding_index, key);
    if (!number) {
        VECTOR_PUSH(&summary->findings,
                    (struct finding){kind ? kind : "note", text, event->labels});
        map_set(&summary->finding_index, key, (uint32_t)summary->findings.count);
    } else if (summary->findings.items[number - 1].labels != event->labels) {
        summary->findings.items[number - 1].labels = 0;
    }
}

void summary_add_event(struct summary *summary, const struct tables *tables,
                       const struct event *event)
{
    struct part *part = reach(summary, tables, event->labels, event->time);
    const char *kind = tables_string(tables, event->kind);
    memory_summary_add_event(&summary->memory, (uint32_t)(part - summary->parts.all.items), tables,
                             event);
    if (strcmp(kind, EVENT_START) == 0)
        add_start(summary, part, tables, event);
    else if (strcmp(kind, EVENT_OUTCOME) == 0)
        add_outcome(part, tables, event->attributes);
    else if (strcmp(kind, EVENT_NOTE) == 0)
        add_note(summary, part, tables, event);
    else if (strcmp(kind, EVENT_PHASE) == 0)
        phases_add_event(&summary->phases, summary_part(summary, tables, event->labels), tables,
                         event);
    else
        processes_add_event(&summary->processes, summary_part(summary, tables, event->labels),
                            tables, event);
}

uint64_t summary_lost(const struct summary *summary)
{
    uint64_t lost = 0;
    VECTOR_EACH (loss, &summary->losses)
        lost += loss->count;
    return lost;
}

void summary_finish(struct summary *summary, struct tables *tables)
{
    processes_link(&summary->processes);
    memory_summary_finish(&summary->memory, &summary->parts, tables);
    summary->labels = parts_finish(&summary->parts, tables, &summary->processes);
    phases_finish(&summary->phases, &summary->parts);
    summary->outcome = summary->parts.outcomes.items[0];
    summary->rate = parts_common_rate(&summary->parts);
    bool rescaled = summary->rate > 0;
    VECTOR_EACH (part, &summary->parts.all) {
        summary->omits_waiting |= part->omits_waiting;
        if (!rescaled && part->rate > summary->rate)
            summary->rate = part->rate;
    }
}
