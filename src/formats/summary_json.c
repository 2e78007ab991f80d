#include "formats/summary_json.h"

#include "analysis/hot.h"
#include "base/clock.h"
#include "base/scope.h"
#include "formats/allocations.h"
#include "formats/format.h"
#include "formats/memory_report.h"
#include "formats/operators.h"
#include "formats/standings.h"
#include "formats/waits.h"

enum {
    SCHEMA = 1,
    HOT_LIMIT = 50
};

static void write_measured(struct json_writer *json, int64_t value)
{
    if (value == NOT_MEASURED)
        json_null(json);
    else
        json_integer(json, value);
}

static void write_seconds(struct json_writer *json, int64_t nanoseconds)
{
    if (nanoseconds < 0)
        json_null(json);
    else
        json_number(json, clock_seconds((uint64_t)nanoseconds));
}

/* `in_process` leaves out what that has fields for. */
static void write_labels(struct json_writer *json, const struct tables *tables, labels_id labels,
                         bool in_process)
{
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, labels, &list);
    json_begin_object(json);
    VECTOR_EACH (label, &list.all) {
        const char *key = tables_string(tables, label->key);
        if (!in_process || (strcmp(key, LABEL_PID) != 0 && strcmp(key, LABEL_PROCESS) != 0))
            json_string(json_key(json, key), tables_string(tables, label->value));
    }
    json_end_object(json);
}

static void write_samples(struct json_writer *json, const struct summary *summary)
{
    json_begin_object(json);
    json_unsigned(json_key(json, "kept"), summary->kept);
    json_begin_object(json_key(json, "lost"));
    VECTOR_EACH (loss, &summary->losses)
        json_unsigned(json_key(json, loss->reason), loss->count);
    json_end_object(json);
    json_end_object(json);
}

static void write_outcome(struct json_writer *json, const struct outcome *outcome)
{
    json_begin_object(json);
    json_string(json_key(json, "kind"), outcome->kind);
    write_measured(json_key(json, "exit_code"), outcome->exit_code);
    write_measured(json_key(json, "signal"), outcome->signal);
    json_end_object(json);
}

static void write_events(struct json_writer *json, const struct summary *summary)
{
    json_begin_array(json);
    VECTOR_EACH (total, &summary->totals) {
        json_begin_object(json);
        json_string(json_key(json, "name"), view_name(total->view));
        json_string(json_key(json, "unit"), view_unit_name(total->view));
        json_unsigned(json_key(json, "total"), total->weight);
        json_unsigned(json_key(json, "samples"), total->count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_rate(struct json_writer *json, double rate)
{
    if (rate > 0)
        json_number(json, rate);
    else
        json_null(json);
}

static void write_parts(struct json_writer *json, const struct tables *tables,
                        const struct parts *parts)
{
    json_begin_array(json);
    VECTOR_EACH (part, &parts->all) {
        json_begin_object(json);
        json_string(json_key(json, "name"), part->name);
        write_labels(json_key(json, "labels"), tables, part->labels, false);
        json_number(json_key(json, "start_seconds"), clock_seconds(part->start));
        json_number(json_key(json, "end_seconds"), clock_seconds(part->end));
        write_rate(json_key(json, "rate"), part->rate);
        json_unsigned(json_key(json, "samples"), part->count);
        write_outcome(json_key(json, "outcome"), &part->outcome);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_phases(struct json_writer *json, const struct summary *summary)
{
    json_begin_array(json);
    VECTOR_EACH (phase, &summary->phases.all) {
        json_begin_object(json);
        json_string(json_key(json, "name"), phase->name);
        if (summary->parts.all.count > 1)
            json_string(json_key(json, "recording"), summary->parts.all.items[phase->part].name);
        json_number(json_key(json, "start_seconds"), clock_seconds(phase->start));
        json_number(json_key(json, "end_seconds"), clock_seconds(phase->end));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_processes(struct json_writer *json, const struct tables *tables,
                            const struct processes *processes)
{
    json_begin_array(json);
    VECTOR_EACH (process, &processes->all) {
        json_begin_object(json);
        json_integer(json_key(json, "pid"), process->pid);
        write_measured(json_key(json, "ppid"), process->ppid);
        json_string(json_key(json, "command"), process->command);
        json_string(json_key(json, "runtime"), process->runtime);
        write_measured(json_key(json, "peak_rss_bytes"), process->peak_rss_bytes);
        write_seconds(json_key(json, "cpu_seconds"), process->cpu_time);
        write_labels(json_key(json, "labels"), tables, process->labels, true);
        json_end_object(json);
    }
    json_end_array(json);
}

/* `hot` of a `run` means the same whatever the privilege that it had. */
static void write_hot(struct json_writer *json, const struct aggregate *aggregate, struct view view,
                      bool only_native, bool full_filenames)
{
    SCOPED(hot_functions_deinit) struct hot_functions hot = {0};
    if (aggregate->summary.has_unasked_native && !only_native)
        hot_functions_find_callers(&hot, aggregate, view);
    else
        hot_functions_find(&hot, aggregate, view);
    if (only_native)
        hot_functions_keep_native(&hot, &aggregate->tables);
    json_begin_array(json);
    for (size_t i = 0; i < MIN(hot.all.count, HOT_LIMIT); i++) {
        const struct hot_function *function = &hot.all.items[i];
        const struct frame *frame = &aggregate->tables.frames.items[function->frame];
        const char *file = frame_shown_file(&aggregate->tables, frame, full_filenames);
        json_begin_object(json);
        json_string(json_key(json, "function"), tables_string(&aggregate->tables, frame->name));
        json_string(json_key(json, "kind"), frame_category_key(frame_category(frame)));
        json_string(json_key(json, "file"), *file ? file : NULL);
        write_measured(json_key(json, "line"),
                       frame->first_line ? frame->first_line : NOT_MEASURED);
        json_unsigned(json_key(json, "self"), function->self);
        json_unsigned(json_key(json, "total"), function->total);
        write_measured(json_key(json, "hottest_line"),
                       function->hottest_line ? function->hottest_line : NOT_MEASURED);
        json_end_object(json);
    }
    json_end_array(json);
}

static const char *name_of(const struct tables *tables, frame_id frame)
{
    return tables_string(tables, tables->frames.items[frame].name);
}

static void write_groups(struct json_writer *json, const struct aggregate *aggregate)
{
    json_begin_array(json);
    VECTOR_EACH (group, &aggregate->summary.groups.all) {
        json_begin_object(json);
        json_begin_object(json_key(json, "labels"));
        VECTOR_EACH (key, &aggregate->filter->groups)
            json_string(json_key(json, *key),
                        tables_label(&aggregate->tables, group->labels, *key));
        json_end_object(json);
        json_unsigned(json_key(json, "samples"), group->count);
        json_string(json_key(json, "function"), name_of(&aggregate->tables, group->hottest));
        json_unsigned(json_key(json, "self"), group->hottest_count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_findings(struct json_writer *json, const struct aggregate *aggregate)
{
    json_begin_array(json);
    VECTOR_EACH (finding, &aggregate->summary.findings) {
        json_begin_object(json);
        json_string(json_key(json, "kind"), finding->kind);
        write_labels(json_key(json, "labels"), &aggregate->tables, finding->labels, false);
        json_string(json_key(json, "text"), finding->text);
        if (finding->function)
            json_string(json_key(json, "function"), name_of(&aggregate->tables, finding->function));
        json_end_object(json);
    }
    json_end_array(json);
}

void summary_json_write(struct json_writer *json, const struct aggregate *aggregate,
                        struct view view, bool full_filenames)
{
    const struct summary *summary = &aggregate->summary;
    json_begin_object(json);
    json_integer(json_key(json, "schema"), SCHEMA);
    json_string(json_key(json, "title"), summary->title);
    write_labels(json_key(json, "labels"), &aggregate->tables, summary->labels, false);
    write_seconds(json_key(json, "start_unix_seconds"), summary->unix_time);
    bool is_timed = summary->duration || strcmp(summary->outcome.kind, OUTCOME_UNKNOWN) != 0;
    write_seconds(json_key(json, "duration_seconds"),
                  is_timed ? (int64_t)MIN(summary->duration, INT64_MAX) : NOT_MEASURED);
    json_string(json_key(json, "engine"), summary->engine);
    write_rate(json_key(json, "rate"), summary->rate);
    write_samples(json_key(json, "samples"), summary);
    write_outcome(json_key(json, "outcome"), &summary->outcome);
    if (summary->totals.count)
        write_events(json_key(json, "events"), summary);
    if (summary->parts.all.count > 1)
        write_parts(json_key(json, "recordings"), &aggregate->tables, &summary->parts);
    if (summary->phases.all.count)
        write_phases(json_key(json, "phases"), summary);
    write_processes(json_key(json, "processes"), &aggregate->tables, &summary->processes);
    json_begin_object(json_key(json, "view"));
    json_string(json_key(json, "name"), view_name(view));
    json_unsigned(json_key(json, "samples"), aggregate_count(aggregate, view));
    if (view_unit(view) != UNIT_SAMPLES)
        json_string(json_key(json, "unit"), view_unit_name(view));
    if (view_is_of_allocations(view))
        json_boolean(json_key(json, "estimated"), view.is_estimate);
    json_end_object(json);
    write_hot(json_key(json, "hot"), aggregate, view, false, full_filenames);
    if (aggregate->summary.has_unasked_native)
        write_hot(json_key(json, "hot_native"), aggregate, view, true, full_filenames);
    waits_write_json(json, aggregate, full_filenames);
    operators_write_json(json, aggregate);
    if (summary->groups.all.count)
        write_groups(json_key(json, "groups"), aggregate);
    if (summary->standings.groups.count || summary->standings.missing.all.count)
        standings_write_json(json, &aggregate->tables, &summary->standings, full_filenames);
    memory_report_write_json(json_key(json, "memory"), aggregate);
    allocations_write_json(json, aggregate, full_filenames);
    write_findings(json_key(json, "findings"), aggregate);
    json_end_object(json);
}

static bool write_summary(struct recording *recording, const struct format_options *options,
                          FILE *stream, struct error *error)
{
    (void)error;
    struct json_writer json = {.stream = stream, .pretty = true};
    summary_json_write(&json, &recording->aggregate, options->view, options->full_filenames);
    return true;
}

const struct format format_json = {
    .name = "json",
    .extension = "json",
    .suffixes = (const char *const[]){".json", NULL},
    .write = write_summary,
};
