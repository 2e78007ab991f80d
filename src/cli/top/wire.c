#include "cli/top/wire.h"

#include "base/heap.h"
#include "base/scope.h"

enum {
    ROW_SETS = TOP_HEAP * TOP_DETAILS /* The heap's needs a launched command. */
};

static struct top_rows *rows_at(struct top_table *table, size_t index)
{
    return &table->details[index / TOP_DETAILS][index % TOP_DETAILS];
}

static void add_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(out, numbers[i]);
}

static void add_part(struct buffer *out, const char *bytes, size_t length)
{
    buffer_add_varint(out, length);
    buffer_add(out, bytes, length);
}

static struct reader read_part(struct reader *reader)
{
    return reader_slice(reader, reader_varint(reader));
}

static char *read_text(struct reader *reader)
{
    struct reader text = read_part(reader);
    return text.failed ? heap_copy_string("") : heap_format("%.*s", (int)text.length, text.data);
}

static void write_state(const struct top_table *table, struct buffer *out)
{
    const uint64_t numbers[] = {table->recent.ticks,
                                table->recent.running,
                                table->recent.gil,
                                table->threads,
                                table->processes,
                                (uint64_t)table->memory.held,
                                (uint64_t)table->memory.limit};
    add_numbers(out, numbers, ARRAY_LENGTH(numbers));
    add_part(out, table->runtime, strlen(table->runtime));
    VECTOR_EACH (process, &table->memory.processes) {
        buffer_add_signed_varint(out, process->pid);
        buffer_add_signed_varint(out, process->resident);
        add_part(out, process->command, strlen(process->command));
    }
}

void top_wire_write(struct top_table *table, struct buffer *out)
{
    SCOPED(buffer_deinit) struct buffer state = {0};
    SCOPED(buffer_deinit) struct buffer update = {0};
    pthread_mutex_lock(&table->lock);
    write_state(table, &state);
    add_part(&update, state.data, state.length);
    add_numbers(&update,
                (uint64_t[]){table->ticks, table->lost - table->sent_lost, table->interval}, 3);
    table->ticks = 0;
    table->sent_lost = table->lost;
    for (size_t set = 0; set < ROW_SETS; set++) {
        VECTOR_EACH (row, &rows_at(table, set)->rows) {
            const uint64_t numbers[] = {set, row->recent.own, row->recent.total, row->overall.own,
                                        row->overall.total};
            if (!row->overall.total)
                continue;
            add_numbers(&update, numbers, ARRAY_LENGTH(numbers));
            add_part(&update, row->text, strlen(row->text));
            row->overall = (struct top_count){0};
        }
    }
    pthread_mutex_unlock(&table->lock);
    add_part(out, update.data, update.length);
}

bool top_wire_take(struct buffer *pending, struct buffer *update)
{
    struct reader reader = reader_over(pending->data, pending->length);
    struct reader first = read_part(&reader);
    if (reader.failed)
        return false;
    buffer_truncate(update, 0);
    buffer_add(update, first.data, first.length);
    memmove(pending->data, pending->data + reader.position, reader_remaining(&reader));
    buffer_truncate(pending, reader_remaining(&reader));
    return true;
}

static void add_rows(struct top_table *table, struct reader *reader, bool is_overall)
{
    while (reader_remaining(reader)) {
        uint64_t set = reader_varint(reader);
        struct top_count counts[2];
        for (size_t i = 0; i < ARRAY_LENGTH(counts); i++) {
            counts[i].own = reader_varint(reader);
            counts[i].total = reader_varint(reader);
        }
        struct reader text = read_part(reader);
        if (reader->failed || set >= ROW_SETS)
            return;
        struct top_rows *rows = rows_at(table, set);
        string_id id = tables_add_bytes(&rows->texts, (const char *)text.data, text.length);
        VECTOR_EXTEND(&rows->rows, (size_t)id + 1);
        struct top_row *row = &rows->rows.items[id];
        struct top_count *sum = is_overall ? &row->overall : &row->recent;
        row->text = tables_string(&rows->texts, id);
        sum->own += counts[is_overall].own;
        sum->total += counts[is_overall].total;
    }
}

void top_wire_add_overall(struct top_table *table, const struct buffer *update)
{
    struct reader reader = reader_over(update->data, update->length);
    read_part(&reader);
    table->ticks += reader_varint(&reader);
    table->lost += reader_varint(&reader);
    table->interval = reader_varint(&reader);
    add_rows(table, &reader, true);
}

void top_wire_clear_recent(struct top_table *table)
{
    for (size_t set = 0; set < ROW_SETS; set++)
        VECTOR_EACH (row, &rows_at(table, set)->rows)
            row->recent = (struct top_count){0};
    top_memory_deinit(&table->memory);
    table->memory = (struct top_memory){0};
    table->recent = (struct top_window){0};
    table->threads = table->processes = 0;
}

static int64_t add_size(int64_t sum, struct reader *reader)
{
    return (int64_t)(((uint64_t)sum + reader_varint(reader)) & INT64_MAX);
}

void top_wire_add_recent(struct top_table *table, const struct buffer *update, const char *origin)
{
    struct reader reader = reader_over(update->data, update->length);
    struct reader state = read_part(&reader);
    /* The windows are equally long, so shares add up as those of threads do. */
    uint64_t ticks = reader_varint(&state);
    table->recent.ticks = MAX(table->recent.ticks, ticks);
    table->recent.running += reader_varint(&state);
    table->recent.gil += reader_varint(&state);
    table->threads += reader_varint(&state);
    table->processes += reader_varint(&state);
    table->memory.held = add_size(table->memory.held, &state);
    table->memory.limit = add_size(table->memory.limit, &state);
    SCOPED_FREE char *runtime = read_text(&state);
    if (!*table->runtime)
        snprintf(table->runtime, sizeof table->runtime, "%s", runtime);
    while (reader_remaining(&state)) {
        struct top_process process = {reader_signed_varint(&state), .heap = NOT_MEASURED};
        process.resident = reader_signed_varint(&state);
        SCOPED_FREE char *command = read_text(&state);
        process.command = heap_format("%s: %s", origin, command);
        VECTOR_PUSH(&table->memory.processes, process);
    }
    top_memory_tidy(&table->memory);
    for (size_t i = 0; i < 3; i++)
        reader_varint(&reader);
    add_rows(table, &reader, false);
}
