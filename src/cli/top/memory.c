#include "cli/top/memory.h"

#include <inttypes.h>

#include "analysis/oom_case.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/wording.h"

void top_memory_deinit(struct top_memory *memory)
{
    VECTOR_EACH (process, &memory->processes)
        free(process->command);
    VECTOR_DEINIT(&memory->processes);
}

static struct top_process *find_process(struct top_memory *memory, const struct tables *tables,
                                        labels_id labels)
{
    int64_t pid = tables_number_label(tables, labels, LABEL_PID, NOT_MEASURED);
    VECTOR_EACH (process, &memory->processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

void top_memory_add_counter(struct top_memory *memory, const struct tables *tables,
                            const struct counter *counter)
{
    const char *name = tables_string(tables, counter->name);
    struct top_process *process = find_process(memory, tables, counter->labels);
    /* A process's last sizes are worth more than the zeroes that it ends with. */
    if (process && counter->value && strcmp(name, COUNTER_RSS) == 0)
        process->resident = counter->value;
    else if (process && counter->value && strcmp(name, COUNTER_HEAP) == 0)
        process->heap = counter->value;
    else if (strcmp(name, COUNTER_MEMORY_LIMIT) == 0)
        memory->limit = counter->value;
    else if (strcmp(name, memory_kind_counter(MEMORY_HELD)) == 0)
        memory->held = counter->value;
}

void top_memory_add_event(struct top_memory *memory, const struct tables *tables,
                          const struct event *event)
{
    const char *kind = tables_string(tables, event->kind);
    struct top_process *process = find_process(memory, tables, event->labels);
    if (process && strcmp(kind, EVENT_PROCESS_END) == 0)
        process->has_ended = true;
    if (strcmp(kind, EVENT_PROCESS) != 0)
        return;
    if (!process) {
        int64_t pid = tables_number_label(tables, event->labels, LABEL_PID, NOT_MEASURED);
        VECTOR_PUSH(&memory->processes,
                    (struct top_process){pid, NULL, NOT_MEASURED, NOT_MEASURED});
        process = &memory->processes.items[memory->processes.count - 1];
    }
    const char *command = tables_label(tables, event->labels, LABEL_PROCESS);
    free(process->command);
    process->command = heap_copy_string(command ? command : "");
    process->has_ended = false;
}

static int compare_largest_first(const void *one, const void *other)
{
    const struct top_process *left = one;
    const struct top_process *right = other;
    if (left->resident != right->resident)
        return left->resident > right->resident ? -1 : 1;
    return (left->pid > right->pid) - (left->pid < right->pid);
}

void top_memory_tidy(struct top_memory *memory)
{
    size_t kept = 0;
    VECTOR_EACH (process, &memory->processes) {
        if (process->has_ended)
            free(process->command);
        else
            memory->processes.items[kept++] = *process;
    }
    memory->processes.count = kept;
    if (kept)
        qsort(memory->processes.items, kept, sizeof *memory->processes.items,
              compare_largest_first);
}

void top_memory_add_size(struct buffer *line, int width, int64_t bytes)
{
    SCOPED(buffer_deinit) struct buffer size = {0};
    if (bytes >= 0)
        wording_add_bytes(&size, (uint64_t)bytes);
    buffer_format(line, "%*s", width, bytes >= 0 ? buffer_string(&size) : "-");
}

size_t top_memory_draw(const struct top_memory *memory, bool with_heap, struct terminal_size room,
                       struct buffer *out)
{
    size_t count = memory->processes.count;
    size_t lines = MIN(count + 1, room.rows);
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; lines > 1 && i < lines; i++) {
        buffer_truncate(&line, 0);
        if (i) {
            const struct top_process *process = &memory->processes.items[i - 1];
            buffer_format(&line, "%10" PRId64, process->pid);
            top_memory_add_size(&line, 10, process->resident);
            if (with_heap)
                top_memory_add_size(&line, 10, process->heap);
            buffer_format(&line, "  %s", process->command);
        } else {
            buffer_format(&line, "%10s%10s%s  Command", "PID", "Resident",
                          with_heap ? "      Heap" : "");
            if (lines <= count)
                buffer_format(&line, " (the largest %zu of %zu)", lines - 1, count);
        }
        text_add_fitted(out, buffer_string(&line), room.columns);
        buffer_add_byte(out, '\n');
    }
    return lines > 1 ? lines : 0;
}
