/* The table of functions, for spreadsheets and scripts. */
#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"
#include "formats/allocations.h"
#include "formats/cost_groups.h"

/* Always quoted, since some spreadsheets split at semicolons. */
static void write_text_cell(FILE *stream, const char *text)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    text_add_printable(&printable, text);
    text = buffer_string(&printable);
    char first = text[strspn(text, " ")];
    /* A spreadsheet would run it as a formula. */
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", stream);
    for (; *text; text++) {
        if (*text == '"')
            putc_unlocked('"', stream);
        putc_unlocked(*text, stream);
    }
    fputs("\",", stream);
}

static void write_line_cell(FILE *stream, uint32_t line, char after)
{
    if (line)
        fprintf(stream, "%" PRIu32, line);
    putc_unlocked(after, stream);
}

static void write_place(FILE *stream, const struct tables *tables, const struct frame *frame,
                        const struct format_options *options)
{
    bool has_source = frame->file || frame->short_file;
    write_text_cell(stream,
                    has_source ? frame_shown_file(tables, frame, options->full_filenames) : "");
    write_line_cell(stream, cost_row_line(frame, options), ',');
    SCOPED(buffer_deinit) struct buffer library = {0};
    cost_add_library(&library, tables, frame, options->full_filenames);
    write_text_cell(stream, buffer_string(&library));
}

static void write_row(FILE *stream, const struct tables *tables, const struct hot_function *row,
                      uint64_t whole, const struct format_options *options)
{
    enum cost_key key = options->table.key;
    const struct frame *frame = &tables->frames.items[row->frame];
    write_text_cell(stream, tables_string(tables, frame->name));
    if (key == COST_BY_FUNCTION || key == COST_BY_LINE)
        write_place(stream, tables, frame, options);
    fprintf(stream, "%s,%" PRIu64 ",%" PRIu64 ",%.4f,%.4f,",
            frame_category_key(frame_category(frame)), row->self, row->total,
            cost_percent(row->self, whole), cost_percent(row->total, whole));
    if (key == COST_BY_FUNCTION)
        write_line_cell(stream, options->lines == LINES_EXACT ? row->hottest_line : 0, ',');
    fputs(view_unit_name(options->view), stream);
    if (view_is_of_allocations(options->view))
        fputs(options->view.is_estimate ? ",true" : ",false", stream);
    putc_unlocked('\n', stream);
}

static void write_label_cell(FILE *stream, const struct tables *tables, labels_id labels,
                             const char *key, const char *fallback)
{
    const char *value = tables_label(tables, labels, key);
    write_text_cell(stream, value ? value : fallback);
}

static void write_allocations(FILE *stream, const struct aggregate *aggregate,
                              struct format_options options)
{
    static const char *const keys[] = {LABEL_ALLOCATOR, LABEL_PID, LABEL_TID, LABEL_THREAD};
    const struct tables *tables = &aggregate->tables;
    SCOPED(allocation_rows_deinit) struct allocation_rows rows;
    allocations_find_rows(&rows, aggregate, &options, ALLOCATIONS_BY_LINE_AND_LABELS, SIZE_MAX);
    options.table.key = options.lines == LINES_EXACT ? COST_BY_LINE : COST_BY_FUNCTION;
    fputs("function,file,line,library,allocator,pid,tid,thread,bytes,allocations,untouched_bytes,"
          "estimated\n",
          stream);
    VECTOR_EACH (row, &rows.all) {
        const struct frame *frame = &tables->frames.items[row->frame];
        VECTOR_EACH (key, &aggregate->filter->groups)
            write_label_cell(stream, tables, row->labels, *key, GROUP_NONE);
        write_text_cell(stream, row->frame ? tables_string(tables, frame->name) : FRAME_NONE_NAME);
        write_place(stream, tables, frame, &options);
        for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
            write_label_cell(stream, tables, row->labels, keys[i], "");
        fprintf(stream, "%" PRIu64 ",%" PRIu64 ",", row->sum.bytes, row->sum.count);
        if (view_is_of_live_allocations(options.view))
            fprintf(stream, "%" PRIu64, row->sum.untouched);
        fputs(options.view.is_estimate ? ",true\n" : ",false\n", stream);
    }
}

static bool write_csv(struct recording *recording, const struct format_options *options,
                      FILE *stream, struct error *error)
{
    (void)error;
    const struct tables *tables = &recording->aggregate.tables;
    VECTOR_EACH (label, &recording->filter->groups)
        write_text_cell(stream, *label);
    if (allocations_are_listed(options)) {
        write_allocations(stream, &recording->aggregate, *options);
        return true;
    }
    SCOPED(cost_groups_deinit) struct cost_groups groups = {0};
    cost_groups_find(&groups, &recording->aggregate, options);
    enum cost_key key = options->table.key;
    bool has_places = key == COST_BY_FUNCTION || key == COST_BY_LINE;

    fprintf(stream, "%s,kind,self,total,self_percent,total_percent,%sunit%s\n",
            has_places ? "function,file,line,library" : cost_key_choice(key),
            key == COST_BY_FUNCTION ? "hottest_line," : "",
            view_is_of_allocations(options->view) ? ",estimated" : "");
    VECTOR_EACH (group, &groups.all) {
        VECTOR_EACH (row, &group->rows.all) {
            VECTOR_EACH (label, &recording->filter->groups)
                write_text_cell(stream, cost_group_value(group, tables, *label));
            write_row(stream, tables, row, group->whole, options);
        }
    }
    return true;
}

const struct format format_csv = {
    .name = "csv",
    .extension = "csv",
    .suffixes = (const char *const[]){".csv", NULL},
    .write = write_csv,
};
