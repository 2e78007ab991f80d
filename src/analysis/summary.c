#include "analysis/summary.h"

#include "base/scope.h"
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
    processes_deinit(&summary->processes);
    map_deinit(&summary->loss_index);
    map_deinit(&summary->finding_index);
}

void summary_add_sample(struct summary *summary, const struct sample *sample)
{
    summary->duration = MAX(summary->duration, sample->time + sample->duration);
    summary->kept += sample->count;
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
    summary->duration = MAX(summary->duration, counter->time);
    const char *name = tables_string(tables, counter->name);
    if (!text_starts_with(name, COUNTER_LOST_PREFIX))
        processes_add_counter(&summary->processes, tables, counter);
    else if (counter->value > 0)
        find_loss(summary, counter->name, name + strlen(COUNTER_LOST_PREFIX))->count +=
            (uint64_t)counter->value;
}

static void add_start(struct summary *summary, const struct tables *tables,
                      const struct event *event)
{
    summary->labels = event->labels;
    summary->title = tables_label(tables, event->attributes, "title");
    summary->engine = tables_label(tables, event->attributes, "engine");
    summary->unix_time = tables_number_label(tables, event->attributes, "unix_ns", NOT_MEASURED);
    summary->omits_waiting = tables_number_label(tables, event->attributes, "waiting", 1) == 0;
    const char *rate = tables_label(tables, event->attributes, "rate");
    if (!rate || !text_to_number(rate, &summary->rate) || summary->rate < 0)
        summary->rate = 0;
}

static void add_outcome(struct summary *summary, const struct tables *tables, labels_id attributes)
{
    const char *kind = tables_label(tables, attributes, "kind");
    if (!kind)
        return;
    summary->outcome = (struct outcome){
        .kind = kind,
        .exit_code = tables_number_label(tables, attributes, "exit_code", NOT_MEASURED),
        .signal = tables_number_label(tables, attributes, "signal", NOT_MEASURED),
    };
}

static void add_note(struct summary *summary, const struct tables *tables,
                     const struct event *event)
{
    const char *kind = tables_label(tables, event->attributes, "kind");
    const char *text = tables_label(tables, event->attributes, "text");
    uint64_t key = map_key(event->labels, event->attributes);
    if (!text || map_get(&summary->finding_index, key))
        return;
    map_set(&summary->finding_index, key, 1);
    VECTOR_PUSH(&summary->findings, (struct finding){kind ? kind : "note", text, event->labels});
}

void summary_add_event(struct summary *summary, const struct tables *tables,
                       const struct event *event)
{
    summary->duration = MAX(summary->duration, event->time);
    const char *kind = tables_string(tables, event->kind);
    if (strcmp(kind, EVENT_START) == 0)
        add_start(summary, tables, event);
    else if (strcmp(kind, EVENT_OUTCOME) == 0)
        add_outcome(summary, tables, event->attributes);
    else if (strcmp(kind, EVENT_NOTE) == 0)
        add_note(summary, tables, event);
    else
        processes_add_event(&summary->processes, tables, event);
}

uint64_t summary_lost(const struct summary *summary)
{
    uint64_t lost = 0;
    VECTOR_EACH (loss, &summary->losses)
        lost += loss->count;
    return lost;
}

/* A launcher lacks the rank that it hands out, so only processes with a runtime count, if any has.
 */
static bool is_shared(const struct processes *processes, bool runtimes_only,
                      const struct tables *tables, const char *key, const char *value)
{
    /* Strings are interned. */
    VECTOR_EACH (process, &processes->all)
        if ((process->runtime || !runtimes_only) &&
            tables_label(tables, process->labels, key) != value)
            return false;
    return true;
}

void summary_finish(struct summary *summary, struct tables *tables)
{
    processes_link(&summary->processes);
    const struct recorded_process *model = NULL;
    VECTOR_EACH (process, &summary->processes.all)
        if (!model || (process->runtime && !model->runtime))
            model = process;
    if (!model)
        return;
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, model->labels, &list);
    VECTOR_EACH (label, &list.all) {
        const char *key = tables_string(tables, label->key);
        const char *value = tables_string(tables, label->value);
        if (strcmp(key, LABEL_PID) != 0 && strcmp(key, LABEL_PROCESS) != 0 &&
            !tables_label(tables, summary->labels, key) &&
            is_shared(&summary->processes, model->runtime, tables, key, value))
            summary->labels = tables_add_label(tables, summary->labels, key, value);
    }
}
