#include "cli/process_table.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/wording.h"

/* A process's clock advances at the scheduler's tick, which may be 10 ms. */
#define MEASURING_TIME (100 * MILLISECOND)

enum column {
    COLUMN_PID,
    COLUMN_RUNTIME,
    COLUMN_CPU,
    COLUMN_MEMORY,
    COLUMN_CONTAINER,
    COLUMN_JOB,
    COLUMN_COMMAND,
    COLUMNS,
};

enum {
    SHORT_ID = 12,
    LONG_ID = 64,
    INDENT_LIMIT = 12,
    NARROWEST_COMMAND = 40,
    CELL_LIMIT = 200,
};

static const struct {
    const char *heading;
    bool is_number;
} columns[COLUMNS] = {{"PID", true}, {"RUNTIME"}, {"CPU", true}, {"MEMORY", true},
                      {"CONTAINER"}, {"JOB"},     {"COMMAND"}};

struct line {
    struct buffer cells[COLUMNS];
    size_t widths[COLUMNS];
};

void process_table_deinit(struct process_table *table)
{
    VECTOR_DEINIT(&table->rows);
}

void process_table_add(struct process_table *table, struct resident *resident)
{
    VECTOR_PUSH(&table->rows, (struct process_row){resident, -1, -1});
}

/* The time is taken with each reading, since one pass over many processes is not an instant. */
struct reading {
    double cpu_seconds, seconds;
};

static struct reading read_clock(const struct resident *resident)
{
    clockid_t clock = 0;
    struct timespec time;
    bool read = clock_getcpuclockid(resident->pid, &clock) == 0 && clock_gettime(clock, &time) == 0;
    return (struct reading){read ? clock_seconds(clock_nanoseconds(time)) : -1,
                            clock_seconds(clock_now())};
}

void process_table_measure(struct process_table *table)
{
    if (!table->rows.count)
        return;
    uint64_t began = clock_now();
    SCOPED_FREE struct reading *before = heap_allocate(table->rows.count, sizeof *before);
    for (size_t i = 0; i < table->rows.count; i++)
        before[i] = read_clock(table->rows.items[i].resident);
    clock_sleep_until(began + MEASURING_TIME);
    for (size_t i = 0; i < table->rows.count; i++) {
        struct process_row *row = &table->rows.items[i];
        struct reading after = read_clock(row->resident);
        row->cpu_seconds = after.cpu_seconds;
        if (before[i].cpu_seconds >= 0 && after.cpu_seconds >= before[i].cpu_seconds)
            row->cpu_share =
                (after.cpu_seconds - before[i].cpu_seconds) / (after.seconds - before[i].seconds);
    }
}

/* `before` begins with a space where it begins a word. */
static void add_part(struct buffer *out, const char *before, const char *value)
{
    if (value)
        buffer_format(out, "%s%s", before + (!out->length && before[0] == ' '), value);
}

static void add_container(struct buffer *out, char *const *identity)
{
    const char *id = identity[IDENTITY_CONTAINER];
    if (id)
        buffer_format(out, "%.*s", strlen(id) == LONG_ID ? SHORT_ID : CELL_LIMIT, id);
    if (identity[IDENTITY_POD]) {
        add_part(out, " ", identity[IDENTITY_NAMESPACE]);
        add_part(out, identity[IDENTITY_NAMESPACE] ? "/" : " ", identity[IDENTITY_POD]);
    }
    add_part(out, identity[IDENTITY_POD] ? "/" : " ", identity[IDENTITY_CONTAINER_NAME]);
}

static void add_job(struct buffer *out, char *const *identity)
{
    add_part(out, " flyte ", identity[IDENTITY_FLYTE_EXECUTION]);
    add_part(out, " ",
             identity[IDENTITY_FLYTE_TASK] ? identity[IDENTITY_FLYTE_TASK]
                                           : identity[IDENTITY_FLYTE_ACTION]);
    add_part(out, " index ", identity[IDENTITY_FLYTE_INDEX]);
    add_part(out, " attempt ", identity[IDENTITY_FLYTE_ATTEMPT]);
    add_part(out, " job ",
             identity[IDENTITY_ARRAY_TASK] ? identity[IDENTITY_ARRAY_TASK]
                                           : identity[IDENTITY_JOB]);
    add_part(out, identity[IDENTITY_JOB] ? "." : " step ", identity[IDENTITY_STEP]);
    add_part(out, " rank ", identity[IDENTITY_RANK]);
    add_part(out, " flink taskmanager ", identity[IDENTITY_TASK_MANAGER]);
}

static void fill_cell(struct buffer *out, enum column column, const struct process_row *row,
                      size_t depth)
{
    struct resident *resident = row->resident;
    if (column == COLUMN_PID)
        buffer_format(out, "%d", resident->pid);
    else if (column == COLUMN_RUNTIME)
        buffer_format(out, "%s%s", resident->runtime.name ? resident->runtime.name : "-",
                      resident->runtime.problem ? " (!)" : "");
    else if (column == COLUMN_CPU && row->cpu_share >= 0)
        buffer_format(out, "%.0f%%", 100 * row->cpu_share);
    else if (column == COLUMN_MEMORY)
        wording_add_bytes(out, resident->rss_bytes);
    else if (column == COLUMN_CONTAINER)
        add_container(out, resident->identity.values);
    else if (column == COLUMN_JOB)
        add_job(out, resident->identity.values);
    else if (column == COLUMN_COMMAND)
        buffer_format(out, "%*s%s", 2 * (int)MIN(depth, INDENT_LIMIT), "",
                      census_command(resident));
}

/* The first line is the headings. `widths` stays 0 for a column that has nothing but its heading.
 */
static void fill_lines(const struct process_table *table, struct line *lines, size_t *widths)
{
    SCOPED(map_deinit) struct map depths = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct resident *resident = table->rows.items[i].resident;
        uint32_t depth = resident->parent ? map_get(&depths, (uint64_t)resident->parent->pid) : 0;
        map_set(&depths, (uint64_t)resident->pid, depth + 1);
        struct line *line = &lines[i + 1];
        for (size_t column = 0; column < COLUMNS; column++) {
            buffer_truncate(&text, 0);
            fill_cell(&text, (enum column)column, &table->rows.items[i], depth);
            line->widths[column] =
                text_add_fitted(&line->cells[column], buffer_string(&text),
                                column == COLUMN_COMMAND ? SIZE_MAX : CELL_LIMIT);
            widths[column] = MAX(widths[column], line->widths[column]);
        }
    }
    for (size_t column = 0; column < COLUMNS; column++) {
        lines[0].widths[column] =
            text_add_fitted(&lines[0].cells[column], columns[column].heading, CELL_LIMIT);
        widths[column] = widths[column] ? MAX(widths[column], lines[0].widths[column]) : 0;
    }
}

static void print_line(const struct line *line, const size_t *widths, size_t screen, FILE *stream)
{
    size_t used = 0;
    for (size_t column = 0; column < COLUMN_COMMAND; column++) {
        if (!widths[column])
            continue;
        int padding = (int)(widths[column] - line->widths[column]);
        int before = columns[column].is_number ? padding : 0;
        fprintf(stream, "%*s%s%*s  ", before, "", buffer_string(&line->cells[column]),
                padding - before, "");
        used += widths[column] + 2;
    }
    SCOPED(buffer_deinit) struct buffer command = {0};
    size_t room = screen ? MAX(screen - MIN(used, screen), NARROWEST_COMMAND) : SIZE_MAX;
    text_add_fitted(&command, buffer_string(&line->cells[COLUMN_COMMAND]), room);
    fprintf(stream, "%s\n", buffer_string(&command));
}

void process_table_print(const struct process_table *table, FILE *stream)
{
    SCOPED_FREE struct line *lines = heap_allocate(table->rows.count + 1, sizeof *lines);
    size_t widths[COLUMNS] = {0};
    fill_lines(table, lines, widths);
    struct winsize screen = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &screen);
    for (struct line *line = lines; line <= lines + table->rows.count; line++) {
        print_line(line, widths, screen.ws_col, stream);
        for (size_t column = 0; column < COLUMNS; column++)
            buffer_deinit(&line->cells[column]);
    }
}
