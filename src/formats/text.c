/* The summary, for a terminal. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"
#include "formats/allocations.h"
#include "formats/cost_table.h"
#include "formats/findings.h"
#include "formats/frame_text.h"
#include "formats/memory_report.h"
#include "formats/operators.h"
#include "formats/standings.h"
#include "formats/text_trees.h"
#include "formats/waits.h"
#include "formats/wording.h"

enum {
    NATIVE_FUNCTION_LIMIT = 10,
    FUNCTION_LIMIT = 25,
    PROCESS_LIMIT = 10,
    STACK_GROUP_LIMIT = 8,
    GROUP_LIMIT = 100,
    COMMAND_COLUMNS = 100
};

/* Each line is gathered in `line`, and made printable on its way out. */
struct page {
    FILE *stream;
    struct buffer line, printable;
};

static void end_line(struct page *page)
{
    text_add_printable(&page->printable, buffer_string(&page->line));
    fprintf(page->stream, "%s\n", buffer_string(&page->printable));
    buffer_truncate(&page->line, 0);
    buffer_truncate(&page->printable, 0);
}

static struct buffer *begin_fact(struct page *page, const char *name)
{
    buffer_format(&page->line, "%-10s", name);
    return &page->line;
}

static void write_labels(struct page *page, const struct aggregate *aggregate)
{
    const struct tables *tables = &aggregate->tables;
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, aggregate->summary.labels, &list);
    if (!list.all.count)
        return;
    begin_fact(page, "Labels");
    VECTOR_EACH (label, &list.all)
        buffer_format(&page->line, "%s%s=%s", label == list.all.items ? "" : " ",
                      tables_string(tables, label->key), tables_string(tables, label->value));
    end_line(page);
}

/* Those of a merge would be too many, and are in its JSON. */
static void write_phases(struct page *page, const struct summary *summary)
{
    if (!summary->phases.all.count || summary->parts.all.count > 1)
        return;
    begin_fact(page, "Phases");
    VECTOR_EACH (phase, &summary->phases.all) {
        buffer_format(&page->line, "%s%s ", phase == summary->phases.all.items ? "" : ", ",
                      phase->name);
        wording_add_duration(&page->line, phase->end - phase->start);
    }
    end_line(page);
}

static void write_facts(struct page *page, const struct aggregate *aggregate)
{
    const struct summary *summary = &aggregate->summary;
    if (summary->title) {
        buffer_add_string(begin_fact(page, "Job"), summary->title);
        end_line(page);
    }
    if (summary->parts.all.count > 1) {
        wording_add_count(begin_fact(page, "Merged"), summary->parts.all.count);
        buffer_add_string(&page->line, " recordings");
        if (aggregate->common_rate > 0)
            buffer_format(&page->line, " of differing rates, counted as at %g samples a second",
                          aggregate->common_rate);
        end_line(page);
    }
    bool is_ours = strcmp(summary->outcome.kind, OUTCOME_UNKNOWN) != 0;
    VECTOR_EACH (outcome, &summary->parts.outcomes) {
        if (!is_ours && summary->parts.outcomes.count == 1)
            break;
        bool is_first = outcome == summary->parts.outcomes.items;
        wording_add_outcome(begin_fact(page, is_first ? "Outcome" : ""), outcome);
        end_line(page);
    }
    if (is_ours || summary->duration) {
        wording_add_duration(begin_fact(page, "Duration"), summary->duration);
        end_line(page);
    }
    write_phases(page, summary);
    if (is_ours)
        wording_add_samples(begin_fact(page, "Samples"), summary);
    else if (summary->kept)
        wording_add_count(begin_fact(page, "Samples"), summary->kept);
    if (page->line.length)
        end_line(page);
    VECTOR_EACH (total, &summary->totals) {
        wording_add_amount(begin_fact(page, total == summary->totals.items ? "Events" : ""),
                           total->view, total->weight);
        end_line(page);
    }
    if (memory_summary_largest(&summary->memory)) {
        memory_report_add_peak(begin_fact(page, "Memory"), summary);
        end_line(page);
    }
    allocations_write_totals(page->stream, &aggregate->allocations);
    if (summary->engine) {
        buffer_add_string(begin_fact(page, "Engine"), summary->engine);
        if (summary->rate > 0)
            buffer_format(&page->line, ", %g samples a second", summary->rate);
        end_line(page);
    }
    write_labels(page, aggregate);
    VECTOR_EACH (finding, &summary->findings) {
        buffer_add_string(begin_fact(page, findings_heading(finding->kind)), finding->text);
        end_line(page);
        for (const char *line = finding->details; line && *line; line += *line == '\n') {
            size_t length = strcspn(line, "\n");
            buffer_format(&page->line, "%8s%.*s", "", (int)length, line);
            end_line(page);
            line += length;
        }
    }
}

static int compare_busiest_first(const void *one, const void *other)
{
    const struct recorded_process *left = one;
    const struct recorded_process *right = other;
    if (left->cpu_time != right->cpu_time)
        return left->cpu_time > right->cpu_time ? -1 : 1;
    return (left->pid > right->pid) - (left->pid < right->pid);
}

static void add_cell(struct buffer *line, int64_t value, void (*add)(struct buffer *, uint64_t))
{
    SCOPED(buffer_deinit) struct buffer cell = {0};
    if (value != NOT_MEASURED)
        add(&cell, (uint64_t)value);
    buffer_format(line, " %11s", cell.length ? buffer_string(&cell) : "-");
}

static void write_processes(struct page *page, const struct aggregate *aggregate)
{
    const struct processes *processes = &aggregate->summary.processes;
    const char *key = aggregate->summary.parts.place ? aggregate->summary.parts.key : NULL;
    size_t count = processes->all.count;
    if (!count)
        return;
    SCOPED_FREE struct recorded_process *sorted = heap_allocate(count, sizeof *sorted);
    memcpy(sorted, processes->all.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_busiest_first);

    fprintf(page->stream, "\n%8s %11s %11s  %s\n", "PID", "CPU time", "Peak RSS", "Command");
    for (size_t i = 0; i < MIN(count, PROCESS_LIMIT); i++) {
        buffer_format(&page->line, "%8" PRId64, sorted[i].pid);
        add_cell(&page->line, sorted[i].cpu_time, wording_add_duration);
        add_cell(&page->line, sorted[i].peak_rss_bytes, wording_add_bytes);
        buffer_add_string(&page->line, "  ");
        text_add_fitted(&page->line, sorted[i].command ? sorted[i].command : "-", COMMAND_COLUMNS);
        if (sorted[i].runtime)
            buffer_format(&page->line, " [%s]", sorted[i].runtime);
        const char *whose = key ? tables_label(&aggregate->tables, sorted[i].labels, key) : NULL;
        if (whose)
            buffer_format(&page->line, " %s=%s", key, whose);
        end_line(page);
    }
    if (count > PROCESS_LIMIT)
        fprintf(page->stream, "%8s and %zu more; -f json lists them all\n", "",
                count - PROCESS_LIMIT);
}

/* Memory is given in rounded units, and all else in full. */
static void add_amount(struct buffer *line, struct view view, int width, uint64_t amount)
{
    SCOPED(buffer_deinit) struct buffer cell = {0};
    buffer_add_string(&cell, view.is_estimate && amount ? "~" : "");
    if (view_is_of_memory(view) && view_unit(view) == UNIT_BYTES)
        wording_add_bytes(&cell, amount);
    else
        buffer_add_decimal(&cell, amount, 0);
    buffer_format(line, "%*s ", width, buffer_string(&cell));
}

static void write_groups(struct page *page, const struct aggregate *aggregate,
                         const struct format_options *options)
{
    const struct groups *groups = &aggregate->summary.groups;
    if (!groups->all.count)
        return;
    double total = (double)MAX(aggregate_count(aggregate, options->view), 1);
    fprintf(page->stream, "\n%8s %9s  %s\n", "Share",
            view_unit(options->view) == UNIT_BYTES ? "Bytes" : "Count",
            "Group, and its hottest function");
    for (size_t i = 0; i < MIN(groups->all.count, GROUP_LIMIT); i++) {
        const struct group *group = &groups->all.items[i];
        buffer_format(&page->line, "%7.1f%% ", 100 * (double)group->count / total);
        add_amount(&page->line, options->view, 9, group->count);
        VECTOR_EACH (key, &aggregate->filter->groups) {
            const char *value = tables_label(&aggregate->tables, group->labels, *key);
            buffer_format(&page->line, " %s=%s", *key, value ? value : GROUP_NONE);
        }
        buffer_format(&page->line, "  %.0f%% in ",
                      100 * (double)group->hottest_count / (double)MAX(group->count, 1));
        frame_text_add(&page->line, &aggregate->tables, group->hottest,
                       options->lines == LINES_NONE ? LINES_NONE : LINES_FUNCTION,
                       options->full_filenames);
        end_line(page);
    }
    if (groups->all.count > GROUP_LIMIT)
        fprintf(page->stream, "%8s and %zu more; -f json lists them all\n", "",
                groups->all.count - GROUP_LIMIT);
}

static void write_absence(struct page *page, const struct summary *summary, struct view view)
{
    bool others = summary->kept && !summary->omits_waiting && !view_is_of_memory(view);
    end_line(page);
    buffer_add_string(&page->line, "No ");
    wording_add_counted(&page->line, view);
    buffer_format(&page->line, ".%s", others ? " --view wall shows where the job waited." : "");
    end_line(page);
}

static void add_row_name(struct buffer *line, const struct tables *tables,
                         const struct hot_function *row, const struct format_options *options)
{
    enum cost_key key = options->table.key;
    if (key == COST_BY_FILE || key == COST_BY_LIBRARY) {
        buffer_add_string(line, tables_string(tables, tables->frames.items[row->frame].name));
        return;
    }
    enum line_detail lines = options->lines == LINES_NONE ? LINES_NONE : LINES_FUNCTION;
    frame_text_add(line, tables, row->frame, key == COST_BY_LINE ? LINES_EXACT : lines,
                   options->full_filenames);
    if (options->lines == LINES_EXACT && row->hottest_line)
        buffer_format(line, ", most at line %" PRIu32, row->hottest_line);
}

static void write_costs(struct page *page, struct aggregate *aggregate,
                        const struct format_options *options, uint64_t whole)
{
    static const char *const plurals[] = {"functions", "lines", "files", "libraries"};
    bool is_native = options->table.part == ROWS_NATIVE;
    SCOPED(hot_functions_deinit) struct hot_functions rows = {0};
    cost_table_find(&rows, aggregate, options, is_native ? NATIVE_FUNCTION_LIMIT : FUNCTION_LIMIT);
    if (is_native && !rows.all.count)
        return;
    end_line(page);
    if (is_native) {
        buffer_add_string(
            &page->line,
            "Hottest native and kernel functions, which count for their callers above");
    } else {
        buffer_format(&page->line, "Hottest %s, of ", plurals[options->table.key]);
        wording_add_amount(&page->line, options->view, whole);
    }
    buffer_add_byte(&page->line, ':');
    end_line(page);
    const char *unit = view_unit_name(options->view);
    int width = MAX(snprintf(NULL, 0, "%" PRIu64, whole), MAX((int)strlen(unit), 9));
    fprintf(page->stream, "%8s %8s %*c%s  %s\n", "Self", "Total", width + 1 - (int)strlen(unit),
            toupper(*unit), unit + 1, cost_key_heading(options->table.key));
    VECTOR_EACH (row, &rows.all) {
        buffer_format(&page->line, "%7.1f%% %7.1f%% ", cost_percent(row->self, whole),
                      cost_percent(row->total, whole));
        add_amount(&page->line, options->view, width, row->self);
        buffer_add_byte(&page->line, ' ');
        add_row_name(&page->line, &aggregate->tables, row, options);
        end_line(page);
    }
}

/* Whoever did not ask for native frames looks for their own functions first. */
static void write_tables(struct page *page, struct aggregate *aggregate,
                         struct format_options options, uint64_t whole)
{
    if (aggregate->summary.has_unasked_native && options.table.key == COST_BY_FUNCTION) {
        options.table.part = ROWS_WITH_CALLEES;
        write_costs(page, aggregate, &options, whole);
        options.table.part = ROWS_NATIVE;
    }
    write_costs(page, aggregate, &options, whole);
}

static bool write_text(struct recording *recording, const struct format_options *options,
                       FILE *stream, struct error *error)
{
    struct aggregate *aggregate = &recording->aggregate;
    uint64_t whole = aggregate_count(aggregate, options->view);
    if (whole && !text_trees_check_matches(aggregate, options, error))
        return false;
    struct page page = {.stream = stream};
    write_facts(&page, aggregate);
    standings_write_text(stream, &aggregate->tables, &aggregate->summary.standings,
                         STACK_GROUP_LIMIT, options->full_filenames);
    write_processes(&page, aggregate);
    operators_write_text(stream, aggregate);
    write_groups(&page, aggregate, options);
    if (!whole)
        write_absence(&page, &aggregate->summary, options->view);
    else if (options->table.callers || options->table.callees)
        text_trees_write(aggregate, options, stream);
    else if (allocations_are_listed(options))
        allocations_write_lines(stream, aggregate, options);
    else
        write_tables(&page, aggregate, *options, whole);
    if (whole && view_is_of_allocations(options->view))
        allocations_write_breakdown(stream, aggregate, options->view);
    if (!view_is_of_memory(options->view))
        waits_write_text(stream, aggregate, options);
    buffer_deinit(&page.line);
    buffer_deinit(&page.printable);
    return true;
}

const struct format format_text = {
    .name = "text",
    .extension = "txt",
    .suffixes = (const char *const[]){NULL},
    .write = write_text,
};
