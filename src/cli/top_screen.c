#include "cli/top_screen.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    HEADER_ROWS = 5
};

static const char *const help[] = {
    "",
    "Keys",
    "  1  Sort by %Own: time in the function itself, lately",
    "  2  Sort by %Total: time in it and in what it calls, lately",
    "  3  Sort by OwnTime: time in the function itself, overall",
    "  4  Sort by TotalTime: time in it and in what it calls, overall",
    "  L  Switch between functions and lines",
    "  R  Reset the figures",
    "  X  Leave this help",
    "  Q  Quit",
};

static void add_line(struct buffer *out, const char *text, size_t columns)
{
    text_add_fitted(out, text, columns);
    buffer_add_byte(out, '\n');
}

static double percent(uint64_t count, const struct top_table *table)
{
    return table->recent.ticks ? 100.0 * (double)count / (double)table->recent.ticks : 0;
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
    buffer_format(&line, "GIL: %.2f%%, Active: %.2f%%, Threads: %zu",
                  percent(table->recent.gil, table), percent(table->recent.running, table),
                  table->threads);
    if (screen->subprocesses || table->processes > 1)
        buffer_format(&line, ", Processes %zu", table->processes);
    add_line(out, line.data, columns);
}

static void draw_headings(const struct top_screen *screen, size_t columns, struct buffer *out)
{
    static const char *const headings[TOP_COLUMNS + 1] = {"   %Own ", "  %Total", "  OwnTime",
                                                          "  TotalTime"};
    const char *last =
        screen->detail == TOP_LINES ? "  Function (filename:line)" : "  Function (filename)";
    size_t used = 0;
    buffer_add_byte(out, '\n');
    for (size_t i = 0; i <= TOP_COLUMNS; i++) {
        if (screen->interactive)
            buffer_add_string(out, i == screen->order
                                       ? TERMINAL_PLAIN TERMINAL_BOLD TERMINAL_UNDERLINE
                                       : TERMINAL_PLAIN TERMINAL_REVERSE);
        used += text_add_fitted(out, i < TOP_COLUMNS ? headings[i] : last, columns - used);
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

/* Returns how many it drew. */
static size_t draw_rows(const struct top_screen *screen, const struct top_table *table,
                        struct terminal_size room, struct buffer *out)
{
    VECTOR(const struct top_row *) sorted = {0};
    VECTOR_EACH (row, &table->details[screen->detail].rows)
        if (row->overall.total)
            VECTOR_PUSH(&sorted, row);
    enum top_column order = screen->order;
    if (sorted.count)
        qsort_r(sorted.items, sorted.count, sizeof(const struct top_row *), compare_rows, &order);

    size_t count = MIN(sorted.count, room.rows);
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; i < count; i++) {
        const struct top_row *row = sorted.items[i];
        buffer_truncate(&line, 0);
        buffer_format(&line, "%6.2f%% %7.2f%%", percent(row->recent.own, table),
                      percent(row->recent.total, table));
        add_time(&line, 9, row->overall.own * table->interval);
        add_time(&line, 11, row->overall.total * table->interval);
        buffer_format(&line, "  %s", row->text);
        add_line(out, line.data, room.columns);
    }
    VECTOR_DEINIT(&sorted);
    return count;
}

void top_screen_draw(const struct top_screen *screen, struct top_table *table,
                     struct terminal_size size, struct buffer *out)
{
    size_t footer_rows = !screen->interactive ? 0 : screen->shows_help ? ARRAY_LENGTH(help) : 1;
    size_t room = size.rows - MIN(size.rows, HEADER_ROWS + footer_rows);
    pthread_mutex_lock(&table->lock);
    draw_header(screen, table, size.columns, out);
    draw_headings(screen, size.columns, out);
    size_t drawn = draw_rows(screen, table, (struct terminal_size){size.columns, room}, out);
    pthread_mutex_unlock(&table->lock);
    if (!screen->interactive)
        return;

    for (; drawn < room; drawn++)
        buffer_add_byte(out, '\n');
    if (!screen->shows_help)
        add_line(out, "Press Q to quit, 1-4 to sort, L for lines, or ? for help.", size.columns);
    for (size_t i = 0; screen->shows_help && i < ARRAY_LENGTH(help); i++)
        add_line(out, help[i], size.columns);
}
