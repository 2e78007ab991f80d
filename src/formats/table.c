/* The table of functions as a page. It is whole without its script, which sorts and filters it. */
#include <inttypes.h>

#include "analysis/roots.h"
#include "base/scope.h"
#include "formats/allocations.h"
#include "formats/cost_groups.h"
#include "formats/markup.h"
#include "formats/wording.h"

struct sheet {
    FILE *stream;
    const struct tables *tables;
    const struct format_options *options;
    const struct filter *filter;
    const struct cost_group *group; /* The one being written. */
    bool has_places;
    struct buffer text;
};

/* Writes what has been gathered in `text`, between trusted markup. */
static void write_element(struct sheet *sheet, const char *open, const char *close)
{
    fputs(open, sheet->stream);
    markup_write_text(sheet->stream, buffer_string(&sheet->text));
    fputs(close, sheet->stream);
    buffer_truncate(&sheet->text, 0);
}

static void write_head(struct sheet *sheet, const struct recording *recording, size_t left_out)
{
    buffer_add_string(&sheet->text, recording_title(recording));
    write_element(sheet,
                  "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<link rel=\"icon\" href=\"data:,\">\n<title>",
                  "</title>\n");
    fprintf(sheet->stream, "<style>%s</style>\n", viewer_table_css);
    buffer_add_string(&sheet->text, recording_title(recording));
    write_element(sheet, "<header><div><h1>", "</h1>\n");
    wording_add_overview(&sheet->text, &recording->aggregate.summary, sheet->options->view,
                         aggregate_count(&recording->aggregate, sheet->options->view));
    if (left_out)
        buffer_format(&sheet->text, " · %zu rows left out", left_out);
    write_element(sheet, "<p>", "</p></div>\n");
    fputs(
        "<span id=\"shown\" role=\"status\"></span>"
        "<input id=\"filter\" type=\"search\" placeholder=\"Filter\" aria-label=\"Filter\" hidden>"
        "</header>\n<table><thead><tr>",
        sheet->stream);
}

static void write_heading(FILE *stream, const char *name, bool is_cost, bool sorted)
{
    fprintf(stream, "<th%s%s><button>%s</button>", is_cost ? " class=\"cost\"" : "",
            sorted ? " aria-sort=\"descending\"" : "", name);
}

static void write_share(struct sheet *sheet, uint64_t amount, uint64_t whole, bool in_bytes)
{
    double percent = cost_percent(amount, whole);
    fprintf(sheet->stream, "<td data-amount=\"%" PRIu64 "\" style=\"--share:%.1f%%\">", amount,
            percent);
    buffer_add_string(&sheet->text, sheet->options->view.is_estimate && amount ? "~" : "");
    if (in_bytes)
        wording_add_bytes(&sheet->text, amount);
    else
        wording_add_count(&sheet->text, amount);
    write_element(sheet, "<small>", "</small> ");
    fprintf(sheet->stream, "<b>%.1f%%</b>", percent);
}

static void write_cost(struct sheet *sheet, uint64_t amount)
{
    write_share(sheet, amount, sheet->group->whole, view_unit(sheet->options->view) == UNIT_BYTES);
}

/* The kind is the last column. */
static void end_row(struct sheet *sheet, const struct cost_group *group, const struct frame *frame)
{
    VECTOR_EACH (key, &sheet->filter->groups) {
        buffer_add_string(&sheet->text, cost_group_value(group, sheet->tables, *key));
        write_element(sheet, "<td>", "");
    }
    enum frame_category category = frame_category(frame);
    fprintf(sheet->stream, "<td class=\"kind-%d\">%s\n", category, frame_category_name(category));
}

static void end_headings(struct sheet *sheet)
{
    VECTOR_EACH (label, &sheet->filter->groups) {
        buffer_add_string(&sheet->text, *label);
        write_element(sheet, "<th><button>", "</button>");
    }
    write_heading(sheet->stream, "Kind", false, false);
    fputs("</thead>\n<tbody>\n", sheet->stream);
}

static void write_row(struct sheet *sheet, const struct hot_function *row)
{
    const struct format_options *options = sheet->options;
    const struct frame *frame = &sheet->tables->frames.items[row->frame];
    fputs("<tr>", sheet->stream);
    write_cost(sheet, row->self);
    write_cost(sheet, row->total);
    buffer_add_string(&sheet->text, tables_string(sheet->tables, frame->name));
    write_element(sheet, "<td>", "");
    if (sheet->has_places) {
        if (frame->file || frame->short_file)
            buffer_add_string(&sheet->text,
                              frame_shown_file(sheet->tables, frame, options->full_filenames));
        if (sheet->text.length && cost_row_line(frame, options))
            buffer_format(&sheet->text, ":%" PRIu32, cost_row_line(frame, options));
        write_element(sheet, "<td>", "");
        cost_add_library(&sheet->text, sheet->tables, frame, options->full_filenames);
        write_element(sheet, "<td>", "");
    }
    end_row(sheet, sheet->group, frame);
}

static void add_thread(struct buffer *out, const struct aggregate *aggregate, labels_id labels)
{
    const char *name = tables_label(&aggregate->tables, labels, LABEL_THREAD);
    const char *pid = tables_label(&aggregate->tables, labels, LABEL_PID);
    const char *place = aggregate_place(aggregate, labels);
    buffer_format(out, "%s%s(", name ? name : "", name ? " " : "");
    roots_add_thread_id(out, &aggregate->tables, labels);
    buffer_add_byte(out, ')');
    if (pid && aggregate->summary.processes.all.count > 1)
        buffer_format(out, " of process %s", pid);
    if (place)
        buffer_format(out, " on %s", place);
}

static void write_allocations(struct sheet *sheet, const struct recording *recording)
{
    const struct aggregate *aggregate = &recording->aggregate;
    struct view view = sheet->options->view;
    struct allocation_sum whole = aggregate->allocations.totals[view_allocations(view)];
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    write_head(sheet, recording,
               allocations_find_rows(&rows, aggregate, sheet->options,
                                     ALLOCATIONS_BY_LINE_AND_LABELS, SIZE_MAX));
    write_heading(sheet->stream, "Size", true, !view.weighs_counts);
    write_heading(sheet->stream, "Allocations", true, view.weighs_counts);
    write_heading(sheet->stream, "Location", false, false);
    write_heading(sheet->stream, "Allocator", false, false);
    write_heading(sheet->stream, "Thread", false, false);
    if (whole.untouched)
        write_heading(sheet->stream, "Untouched", true, false);
    end_headings(sheet);
    VECTOR_EACH (row, &rows.all) {
        fputs("<tr>", sheet->stream);
        write_share(sheet, row->sum.bytes, whole.bytes, true);
        write_share(sheet, row->sum.count, whole.count, false);
        allocations_add_place(&sheet->text, sheet->tables, row->frame, sheet->options);
        write_element(sheet, "<td>", "");
        buffer_add_string(&sheet->text, row->allocator ? row->allocator : GROUP_NONE);
        write_element(sheet, "<td>", "");
        add_thread(&sheet->text, aggregate, row->labels);
        write_element(sheet, "<td>", "");
        if (whole.untouched)
            write_share(sheet, row->sum.untouched, row->sum.bytes, true);
        end_row(sheet, &(struct cost_group){row->labels}, &sheet->tables->frames.items[row->frame]);
    }
}

static void write_costs(struct sheet *sheet, struct recording *recording)
{
    const struct format_options *options = sheet->options;
    FILE *stream = sheet->stream;
    enum cost_key key = options->table.key;
    SCOPED(cost_groups_deinit) struct cost_groups groups = {0};
    cost_groups_find(&groups, &recording->aggregate, options);
    sheet->has_places = key == COST_BY_FUNCTION || key == COST_BY_LINE;
    write_head(sheet, recording, groups.rows_left_out);
    bool sorted = groups.all.count <= 1;
    write_heading(stream, "Self", true, sorted && options->table.order == COST_ORDER_SELF);
    write_heading(stream, "Total", true, sorted && options->table.order == COST_ORDER_TOTAL);
    write_heading(stream, cost_key_heading(sheet->has_places ? COST_BY_FUNCTION : key), false,
                  false);
    if (sheet->has_places) {
        write_heading(stream, "File", false, false);
        write_heading(stream, "Library", false, false);
    }
    end_headings(sheet);
    VECTOR_EACH (group, &groups.all) {
        sheet->group = group;
        VECTOR_EACH (row, &group->rows.all)
            write_row(sheet, row);
    }
}

static bool write_table(struct recording *recording, const struct format_options *options,
                        FILE *stream, struct error *error)
{
    (void)error;
    struct sheet sheet = {stream, &recording->aggregate.tables, options, recording->filter};
    if (allocations_are_listed(options))
        write_allocations(&sheet, recording);
    else
        write_costs(&sheet, recording);
    fprintf(stream, "</tbody></table>\n<script>%s</script>\n</html>\n", viewer_table_js);
    buffer_deinit(&sheet.text);
    return true;
}

const struct format format_table = {
    .name = "table",
    .extension = "table.html",
    .suffixes = (const char *const[]){".table.html", NULL},
    .write = write_table,
};
