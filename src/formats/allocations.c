#include "formats/allocations.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/cost_table.h"
#include "formats/frame_text.h"
#include "formats/wording.h"

enum {
    TEXT_LINE_LIMIT = 25,
    JSON_LINE_LIMIT = 10,
    RANGE_COLUMNS = 22,
    BAR_COLUMNS = 24,
};

bool allocations_are_listed(const struct format_options *options)
{
    return view_is_of_allocations(options->view) && !options->table.has_key &&
           options->table.order == COST_ORDER_SELF;
}

static double percent_of(const struct allocation_views *allocations, struct view view,
                         struct allocation_sum sum)
{
    return cost_percent(allocation_amount(sum, view),
                        allocation_amount(allocations->totals[view_allocations(view)], view));
}

size_t allocations_find_rows(struct allocation_rows *rows, const struct aggregate *aggregate,
                             const struct format_options *options, enum allocation_key key,
                             size_t limit)
{
    const struct table_options *table = &options->table;
    allocation_rows_find(rows, &aggregate->allocations, &aggregate->tables, options->view, key);
    size_t count = rows->all.count;
    rows->all.count = MIN(count, table->limit ? table->limit : limit);
    while (rows->all.count &&
           percent_of(&aggregate->allocations, options->view,
                      rows->all.items[rows->all.count - 1].sum) < table->min_percent)
        rows->all.count--;
    return count - rows->all.count;
}

void allocations_add_place(struct buffer *out, const struct tables *tables, frame_id frame,
                           const struct format_options *options)
{
    if (frame)
        frame_text_add(out, tables, frame, options->lines, options->full_filenames);
    else
        buffer_add_string(out, FRAME_NONE_NAME);
}

/* Only a single recording has one. */
static bool has_peak_time(const struct allocation_views *allocations)
{
    return allocations->courses.count == 1 && allocations->totals[ALLOCATIONS_AT_PEAK].bytes;
}

void allocations_write_totals(FILE *stream, const struct allocation_views *allocations)
{
    if (!allocations->are_recorded)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (enum allocation_view which = 0; which < ALLOCATION_VIEWS; which++) {
        struct allocation_sum sum = allocations->totals[which];
        buffer_format(&text, "%-10s%-11s", which ? "" : "Heap",
                      view_name(view_of_allocations(which)));
        wording_add_bytes(&text, sum.bytes);
        buffer_add_string(&text, " in ");
        wording_add_count(&text, sum.count);
        buffer_add_string(&text, sum.count == 1 ? " allocation" : " allocations");
        if (which == ALLOCATIONS_AT_PEAK && has_peak_time(allocations)) {
            buffer_add_string(&text, ", after ");
            wording_add_duration(&text, allocations->courses.items[0].peak_time);
        }
        if (sum.untouched) {
            buffer_add_string(&text, "; ");
            wording_add_bytes(&text, sum.untouched);
            buffer_add_string(&text, " of it untouched");
        }
        buffer_add_byte(&text, '\n');
    }
    if (allocations->are_estimated) {
        buffer_format(&text, "%-10sThese are estimates", "");
        if (allocations->mean) {
            buffer_add_string(&text, ", from a sample for about every ");
            wording_add_bytes(&text, allocations->mean);
        }
        buffer_add_string(&text, ".\n");
    }
    fputs(buffer_string(&text), stream);
}

static void add_cell(struct buffer *line, void (*add)(struct buffer *, uint64_t), uint64_t value,
                     bool is_estimate)
{
    SCOPED(buffer_deinit) struct buffer cell = {0};
    buffer_add_string(&cell, is_estimate && value ? "~" : "");
    add(&cell, value);
    buffer_format(line, " %13s", buffer_string(&cell));
}

static void begin_table(struct buffer *text, const char *last_heading)
{
    buffer_format(text, "%8s %13s %13s  %s\n", "Share", "Size", "Allocations", last_heading);
}

static void begin_row(struct buffer *text, const struct aggregate *aggregate, struct view view,
                      struct allocation_sum sum)
{
    buffer_format(text, "%7.1f%%", percent_of(&aggregate->allocations, view, sum));
    add_cell(text, wording_add_bytes, sum.bytes, view.is_estimate);
    add_cell(text, wording_add_count, sum.count, view.is_estimate);
    buffer_add_string(text, "  ");
}

static void end_row(struct buffer *text, struct allocation_sum sum)
{
    if (sum.untouched) {
        buffer_add_string(text, " [");
        wording_add_bytes(text, sum.untouched);
        buffer_add_string(text, " untouched]");
    }
    buffer_add_byte(text, '\n');
}

void allocations_write_lines(FILE *stream, const struct aggregate *aggregate,
                             const struct format_options *options)
{
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    size_t left_out =
        allocations_find_rows(&rows, aggregate, options, ALLOCATIONS_BY_LINE, TEXT_LINE_LIMIT);
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer place = {0};
    buffer_add_string(&text, "\nLargest lines, of ");
    wording_add_amount(&text, options->view, aggregate_count(aggregate, options->view));
    buffer_add_string(&text, ":\n");
    begin_table(&text, "Line");
    VECTOR_EACH (row, &rows.all) {
        begin_row(&text, aggregate, options->view, row->sum);
        buffer_truncate(&place, 0);
        allocations_add_place(&place, &aggregate->tables, row->frame, options);
        text_add_printable(&text, buffer_string(&place));
        end_row(&text, row->sum);
    }
    if (left_out)
        buffer_format(&text, "%8s and %zu more\n", "", left_out);
    fputs(buffer_string(&text), stream);
}

static uint64_t least_of_class(uint32_t size_class)
{
    return (1ULL << size_class) / 2;
}

static void add_histogram(struct buffer *text, const struct aggregate *aggregate, struct view view)
{
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    allocation_rows_find(&rows, &aggregate->allocations, &aggregate->tables, view,
                         ALLOCATIONS_BY_SIZE);
    uint64_t most = 1;
    VECTOR_EACH (row, &rows.all)
        most = MAX(most, allocation_amount(row->sum, view));
    begin_table(text, "Each");
    VECTOR_EACH (row, &rows.all) {
        begin_row(text, aggregate, view, row->sum);
        SCOPED(buffer_deinit) struct buffer size = {0};
        wording_add_bytes(&size, least_of_class(row->size_class));
        buffer_add_string(&size, " to ");
        wording_add_bytes(&size, 1ULL << row->size_class);
        long length =
            lround(BAR_COLUMNS * (double)allocation_amount(row->sum, view) / (double)most);
        buffer_format(text, "%-*s", length ? RANGE_COLUMNS : 0, buffer_string(&size));
        while (length--)
            buffer_add_string(text, "█");
        end_row(text, row->sum);
    }
}

void allocations_write_breakdown(FILE *stream, const struct aggregate *aggregate, struct view view)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_add_string(&text, "\nBy size:\n");
    add_histogram(&text, aggregate, view);
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    allocation_rows_find(&rows, &aggregate->allocations, &aggregate->tables, view,
                         ALLOCATIONS_BY_ALLOCATOR);
    buffer_add_string(&text, "\nBy allocator:\n");
    begin_table(&text, "Allocator");
    VECTOR_EACH (row, &rows.all) {
        begin_row(&text, aggregate, view, row->sum);
        text_add_printable(&text, row->allocator ? row->allocator : GROUP_NONE);
        end_row(&text, row->sum);
    }
    fputs(buffer_string(&text), stream);
}

static void write_sum(struct json_writer *json, struct allocation_sum sum, struct view view)
{
    json_unsigned(json_key(json, "bytes"), sum.bytes);
    json_unsigned(json_key(json, "count"), sum.count);
    if (view_is_of_live_allocations(view))
        json_unsigned(json_key(json, "untouched_bytes"), sum.untouched);
}

static void write_place(struct json_writer *json, const struct tables *tables, frame_id id,
                        bool full_filenames)
{
    const struct frame *frame = &tables->frames.items[id];
    const char *file = frame_shown_file(tables, frame, full_filenames);
    json_string(json_key(json, "function"),
                id ? tables_string(tables, frame->name) : FRAME_NONE_NAME);
    json_string(json_key(json, "file"), *file ? file : NULL);
    if (frame->line)
        json_unsigned(json_key(json, "line"), frame->line);
    else
        json_null(json_key(json, "line"));
}

static void write_rows(struct json_writer *json, const struct aggregate *aggregate,
                       struct view view, enum allocation_key key, bool full_filenames)
{
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    allocation_rows_find(&rows, &aggregate->allocations, &aggregate->tables, view, key);
    if (key == ALLOCATIONS_BY_LINE)
        rows.all.count = MIN(rows.all.count, JSON_LINE_LIMIT);
    json_begin_array(json);
    VECTOR_EACH (row, &rows.all) {
        json_begin_object(json);
        if (key == ALLOCATIONS_BY_LINE) {
            write_place(json, &aggregate->tables, row->frame, full_filenames);
        } else if (key == ALLOCATIONS_BY_ALLOCATOR) {
            json_string(json_key(json, "allocator"), row->allocator);
        } else {
            json_unsigned(json_key(json, "least_bytes"), least_of_class(row->size_class));
            json_unsigned(json_key(json, "most_bytes"), (1ULL << row->size_class) - 1);
        }
        write_sum(json, row->sum, view);
        json_end_object(json);
    }
    json_end_array(json);
}

void allocations_write_json(struct json_writer *json, const struct aggregate *aggregate,
                            bool full_filenames)
{
    const struct allocation_views *allocations = &aggregate->allocations;
    if (!allocations->are_recorded)
        return;
    json_begin_object(json_key(json, "allocations"));
    json_boolean(json_key(json, "estimated"), allocations->are_estimated);
    if (allocations->mean)
        json_unsigned(json_key(json, "mean_bytes"), allocations->mean);
    else
        json_null(json_key(json, "mean_bytes"));
    if (has_peak_time(allocations))
        json_number(json_key(json, "peak_seconds"),
                    clock_seconds(allocations->courses.items[0].peak_time));
    else
        json_null(json_key(json, "peak_seconds"));
    for (enum allocation_view which = 0; which < ALLOCATION_VIEWS; which++) {
        struct view view = view_of_allocations(which);
        json_begin_object(json_key(json, view_name(view)));
        write_sum(json, allocations->totals[which], view);
        write_rows(json_key(json, "lines"), aggregate, view, ALLOCATIONS_BY_LINE, full_filenames);
        write_rows(json_key(json, "sizes"), aggregate, view, ALLOCATIONS_BY_SIZE, full_filenames);
        write_rows(json_key(json, "allocators"), aggregate, view, ALLOCATIONS_BY_ALLOCATOR,
                   full_filenames);
        json_end_object(json);
    }
    json_end_object(json);
}
