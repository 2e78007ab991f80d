/* The table of functions, for spreadsheets and scripts. */
#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"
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
    fprintf(stream, "%s\n", view_unit_name(options->view));
}

static bool write_csv(struct recording *recording, const struct format_options *options,
                      FILE *stream, struct error *error)
{
    (void)error;
    const struct tables *tables = &recording->aggregate.tables;
    SCOPED(cost_groups_deinit) struct cost_groups groups = {0};
    cost_groups_find(&groups, &recording->aggregate, options);
    enum cost_key key = options->table.key;
    bool has_places = key == COST_BY_FUNCTION || key == COST_BY_LINE;

    VECTOR_EACH (label, &recording->filter->groups)
        write_text_cell(stream, *label);
    fprintf(stream, "%s,kind,self,total,self_percent,total_percent,%sunit\n",
            has_places ? "function,file,line,library" : cost_key_choice(key),
            key == COST_BY_FUNCTION ? "hottest_line," : "");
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
