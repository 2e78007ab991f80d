#include "cli/top/screen.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/wording.h"

enum {
    HEADER_ROWS = 5,
    PROCESS_ROWS = 6,
    SIZE_COLUMNS = 10,
};

static const struct column {
    const char *heading, *help;
} measures[TOP_MEASURES][TOP_COLUMNS] = {
    [TOP_TIME] = {{"   %Own ", "%Own: time in the function itself, lately"},
                  {"  %Total", "%Total: time in it and in what it calls, lately"},
                  {"  OwnTime", "OwnTime: time in the function itself, overall"},
                  {"  TotalTime", "TotalTime: time in it and in what it calls, overall"}},
    [TOP_GROWTH] = {{"     Own/s", "Own/s: resident memory gained in the function itself, lately"},
                    {"   Total/s", "Total/s: gained in it and in what it calls, lately"},
                    {"   OwnGain", "OwnGain: gained in the function itself, overall"},
                    {" TotalGain", "TotalGain: gained in it and in what it calls, overall"}},
    [TOP_HEAP] = {{"     Own/s", "Own/s: allocated by the function itself, lately"},
                  {"   Total/s", "Total/s: allocated by it and by what it calls, lately"},
                  {"   OwnLive", "OwnLive: allocated by the function itself, and still alive"},
                  {" TotalLive", "TotalLive: allocated by it and what it calls, and still alive"}},
};

static const char *const other_keys[] = {
    "  L  Switch between functions and lines",
    "  M  Switch between time and memory, with --memory or --alloc",
    "  R  Reset the figures",
    "  X  Leave this help",
    "  Q  Quit",
};

static enum top_measure measure_of(const struct top_screen *screen, const struct top_table *table)
{
    return screen->shows_memory ? table->memory_measure : TOP_TIME;
}

static void add_line(struct buffer *out, const char *text, size_t columns)
{
    text_add_fitted(out, text, columns);
    buffer_add_byte(out, '\n');
}

static double percent(uint64_t count, const struct top_table *table)
{
    return table->recent.ticks ? 100.0 * (double)count / (double)table->recent.ticks : 0;
}

static void add_memory(struct buffer *line, const struct top_table *table)
{
    int64_t resident = 0;
    VECTOR_EACH (process, &table->memory.processes)
        resident += MAX(process->resident, 0);
    buffer_add_string(line, "Resident: ");
    top_memory_add_size(line, 0, resident);
    if (table->memory_measure == TOP_HEAP) {
        buffer_add_string(line, ", Heap: ");
        wording_add_bytes(line, table->heap);
        buffer_add_string(line, table->is_estimate ? " (estimated)" : "");
    }
    if (table->memory.limit > 0) {
        buffer_add_string(line, ", Container: ");
        top_memory_add_size(line, 0, table->memory.held);
        buffer_add_string(line, " of ");
        top_memory_add_size(line, 0, table->memory.limit);
    }
}

static void draw_header(const struct top_screen *screen, const struct top_table *table,
                        size_t columns, struct buffer *out)
{
    /* The command line gives way, so that what follows it stays in sight. */
    const size_t shortest_title = 12;
    const char *opening = "Collecting samples from '";
    SCOPED_FREE char *closing = heap_format("' (%s)%s",
                                            table->runtime[0]  ? table->runtime
                                            : table->processes ? "no Python"
                                                               : "no Python yet",
                                            screen->subprocesses ? " and subprocesses" : "");
    size_t taken = strlen(opening) + strlen(closing);
    SCOPED(buffer_deinit) struct buffer line = {0};
    buffer_add_string(&line, opening);
    text_add_fitted(&line, screen->title, MAX(columns, taken + shortest_title) - taken);
    buffer_add_string(&line, closing);
    add_line(out, line.data, columns);

    buffer_truncate(&line, 0);
    buffer_format(&line, "Total Samples %" PRIu64, table->ticks);
    if (table->lost)
        buffer_format(&line, ", Lost %" PRIu64, table->lost);
    add_line(out, line.data, columns);

    buffer_truncate(&line, 0);
    if (screen->shows_memory)
        add_memory(&line, table);
    else
        buffer_format(&line, "GIL: %.2f%%, Active: %.2f%%, Threads: %zu",
                      percent(table->recent.gil, table), percent(table->recent.running, table),
                      table->threads);
    if (screen->subprocesses || table->processes > 1)
        buffer_format(&line, ", Processes %zu", table->processes);
    add_line(out, line.data, columns);
}

static void draw_headings(const struct top_screen *screen, enum top_measure measure, size_t columns,
                          struct buffer *out)
{
    const char *last =
        screen->detail == TOP_LINES ? "  Function (filename:line)" : "  Function (filename)";
    size_t used = 0;
    buffer_add_byte(out, '\n');
    for (size_t i = 0; i <= TOP_COLUMNS; i++) {
        if (screen->interactive)
            buffer_add_string(out, i == screen->order
                                       ? TERMINAL_PLAIN TERMINAL_BOLD TERMINAL_UNDERLINE
                                       : TERMINAL_PLAIN TERMINAL_REVERSE);
        used += text_add_fitted(out, i < TOP_COLUMNS ? measures[measure][i].heading : last,
                                columns - used);
    }
    if (screen->interactive)
        buffer_format(out, "%*s" TERMINAL_PLAIN, (int)(columns - used), "");
    buffer_add_byte(out, '\n');
}

static uint64_t cell(const struct top_row *row, size_t column)
{
    const struct top_count *count = column < TOP_OWN_TIME ? &row->recent : &row->overall;
    return column == TOP_OWN_SHARE || column == TOP_OWN_TIME ? count->own : count->total;
}

static int compare_rows(const void *left, const void *right, void *order)
{
    const struct top_row *one = *(const struct top_row *const *)left;
    const struct top_row *other = *(const struct top_row *const *)right;
    size_t columns[] = {*(const enum top_column *)order, TOP_OWN_TIME, TOP_TOTAL_TIME};
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
        if (cell(one, columns[i]) != cell(other, columns[i]))
            return cell(one, columns[i]) > cell(other, columns[i]) ? -1 : 1;
    return strcmp(one->text, other->text);
}

static void add_time(struct buffer *line, int width, uint64_t nanoseconds)
{
    double seconds = clock_seconds(nanoseconds);
    buffer_format(line, "%*.*fs", width - 1,
                  seconds < 1000     ? 2
                  : seconds < 100000 ? 1
                                     : 0,
                  seconds);
}

static void add_times(struct buffer *line, const struct top_row *row, const struct top_table *table)
{
    buffer_format(line, "%6.2f%% %7.2f%%", percent(row->recent.own, table),
                  percent(row->recent.total, table));
    add_time(line, 9, row->overall.own * table->interval);
    add_time(line, 11, row->overall.total * table->interval);
}

static void add_sizes(struct buffer *line, const struct top_row *row, const struct top_table *table)
{
    double seconds = clock_seconds(MAX(table->recent.ticks * table->interval, 1));
    for (size_t column = 0; column < TOP_COLUMNS; column++) {
        double size = (double)cell(row, column) / (column < TOP_OWN_TIME ? seconds : 1);
        top_memory_add_size(line, SIZE_COLUMNS, (int64_t)MIN(size, 0x1p62));
    }
}

/* Returns how many it drew. */
static size_t draw_rows(const struct top_screen *screen, const struct top_table *table,
                        struct terminal_size room, struct buffer *out)
{
    VECTOR(const struct top_row *) sorted = {0};
    VECTOR_EACH (row, &table->details[measure_of(screen, table)][screen->detail].rows)
        if (row->overall.total || row->recent.total)
            VECTOR_PUSH(&sorted, row);
    enum top_column order = screen->order;
    if (sorted.count)
        qsort_r(sorted.items, sorted.count, sizeof(const struct top_row *), compare_rows, &order);

    size_t count = MIN(sorted.count, room.rows);
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; i < count; i++) {
        const struct top_row *row = sorted.items[i];
        buffer_truncate(&line, 0);
        (screen->shows_memory ? add_sizes : add_times)(&line, row, table);
        buffer_format(&line, "  %s", row->text);
        if (row->untouched) {
            buffer_add_string(&line, " [");
            wording_add_bytes(&line, row->untouched);
            buffer_add_string(&line, " untouched]");
        }
        add_line(out, line.data, room.columns);
    }
    VECTOR_DEINIT(&sorted);
    return count;
}

static void draw_help(enum top_measure measure, size_t columns, struct buffer *out)
{
    add_line(out, "", columns);
    add_line(out, "Keys", columns);
    for (size_t i = 0; i < TOP_COLUMNS; i++) {
        SCOPED_FREE char *line = heap_format("  %zu  Sort by %s", i + 1, measures[measure][i].help);
        add_line(out, line, columns);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(other_keys); i++)
        add_line(out, other_keys[i], columns);
}

static void draw(const struct top_screen *screen, struct top_table *table,
                 struct terminal_size size, struct buffer *out)
{
    size_t help_rows = 2 + TOP_COLUMNS + ARRAY_LENGTH(other_keys);
    size_t footer_rows = !screen->interactive ? 0 : screen->shows_help ? help_rows : 1;
    size_t room = size.rows - MIN(size.rows, HEADER_ROWS + footer_rows);
    pthread_mutex_lock(&table->lock);
    enum top_measure measure = measure_of(screen, table);
    draw_header(screen, table, size.columns, out);
    if (screen->shows_memory)
        room -=
            top_memory_draw(&table->memory, measure == TOP_HEAP,
                            (struct terminal_size){size.columns, MIN(room / 3, PROCESS_ROWS)}, out);
    draw_headings(screen, measure, size.columns, out);
    size_t drawn = draw_rows(screen, table, (struct terminal_size){size.columns, room}, out);
    pthread_mutex_unlock(&table->lock);
    if (!screen->interactive)
        return;

    for (; drawn < room; drawn++)
        buffer_add_byte(out, '\n');
    if (screen->shows_help) {
        draw_help(measure, size.columns, out);
        return;
    }
    SCOPED_FREE char *keys =
        heap_format("Press Q to quit, 1-4 to sort, L for lines, %sor ? for help.",
                    !screen->has_memory    ? ""
                    : screen->shows_memory ? "M for time, "
                                           : "M for memory, ");
    add_line(out, keys, size.columns);
}

bool top_screen_show(const struct top_screen *screen, struct top_table *table)
{
    static const struct terminal_size snapshot_size = {.columns = 4096, .rows = 30};
    SCOPED(buffer_deinit) struct buffer lines = {0};
    draw(screen, table, screen->interactive ? terminal_size() : snapshot_size, &lines);
    buffer_add_byte(&lines, '\n');
    return screen->interactive ? terminal_show(lines.data)
                               : file_write(STDOUT_FILENO, lines.data, lines.length);
}

bool top_screen_take_key(struct top_screen *screen, struct top_table *table)
{
    unsigned char typed = 0;
    if (read(STDIN_FILENO, &typed, 1) != 1)
        return false;
    int key = tolower(typed);
    if (key >= '1' && key < '1' + TOP_COLUMNS)
        screen->order = (enum top_column)(key - '1');
    else if (key == 'l')
        screen->detail = screen->detail == TOP_LINES ? TOP_FUNCTIONS : TOP_LINES;
    else if (key == 'm')
        screen->shows_memory = screen->has_memory && !screen->shows_memory;
    else if (key == 'r')
        top_table_reset(table);
    else if (key == '?' || key == 'x')
        screen->shows_help = key == '?' && !screen->shows_help;
    return key != 'q';
}
