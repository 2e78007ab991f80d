#include "analysis/processes.h"

#include "base/heap.h"
#include "base/scope.h"

void processes_deinit(struct processes *processes)
{
    VECTOR_DEINIT(&processes->all);
    map_deinit(&processes->latest_by_pid);
}

struct recorded_process *processes_get(const struct processes *processes, process_id id)
{
    return id ? &processes->all.items[id - 1] : NULL;
}

static uint64_t key_of(uint32_t part, int64_t pid)
{
    return (uint64_t)pid ^ map_key(part, 0);
}

process_id processes_find(const struct processes *processes, uint32_t part, int64_t pid,
                          uint64_t time)
{
    process_id id = map_get(&processes->latest_by_pid, key_of(part, pid));
    for (; id; id = processes_get(processes, id)->predecessor) {
        const struct recorded_process *process = processes_get(processes, id);
        if (process->start <= time || !process->predecessor)
            break;
    }
    return id;
}

static struct recorded_process *add_process(struct processes *processes, uint32_t part, int64_t pid,
                                            uint64_t time)
{
    struct recorded_process process = {
        .part = part,
        .pid = pid,
        .ppid = NOT_MEASURED,
        .cpu_time = NOT_MEASURED,
        .peak_rss_bytes = NOT_MEASURED,
        .start = time,
        .predecessor = map_get(&processes->latest_by_pid, key_of(part, pid)),
    };
    VECTOR_PUSH(&processes->all, process);
    map_set(&processes->latest_by_pid, key_of(part, pid), (process_id)processes->all.count);
    return processes_get(processes, (process_id)processes->all.count);
}

static void describe(struct recorded_process *process, const struct tables *tables,
                     const struct event *event)
{
    if (process->ppid == NOT_MEASURED)
        process->ppid = tables_number_label(tables, event->attributes, "ppid", NOT_MEASURED);
    const char *command = tables_label(tables, event->labels, LABEL_PROCESS);
    const char *runtime = tables_label(tables, event->attributes, "runtime");
    command = command && *command ? command : process->command;
    /* Strings are interned, so another pointer is another program. */
    if (runtime || command != process->command)
        process->runtime = runtime;
    process->command = command;
    process->labels = event->labels;
}

void processes_add_event(struct processes *processes, uint32_t part, const struct tables *tables,
                         const struct event *event)
{
    int64_t pid = tables_number_label(tables, event->labels, LABEL_PID, NOT_MEASURED);
    if (pid == NOT_MEASURED)
        return;
    struct recorded_process *process =
        processes_get(processes, processes_find(processes, part, pid, event->time));
    const char *kind = tables_string(tables, event->kind);
    if (strcmp(kind, EVENT_PROCESS) == 0) {
        if (!process || (process->ended && event->time >= process->end))
            process = add_process(processes, part, pid, event->time);
        describe(process, tables, event);
    } else if (strcmp(kind, EVENT_PROCESS_END) == 0 && process) {
        process->ended = true;
        process->end = event->time;
    }
}

void processes_add_counter(struct processes *processes, uint32_t part, const struct tables *tables,
                           const struct counter *counter)
{
    int64_t pid = tables_number_label(tables, counter->labels, LABEL_PID, NOT_MEASURED);
    struct recorded_process *process =
        processes_get(processes, processes_find(processes, part, pid, counter->time));
    if (!process || counter->value < 0)
        return;
    const char *name = tables_string(tables, counter->name);
    if (strcmp(name, COUNTER_CPU) == 0)
        process->cpu_time = counter->value;
    else if (strcmp(name, COUNTER_PEAK_RSS) == 0)
        process->peak_rss_bytes = counter->value;
}

/* Walks up from each process in turn. Meeting one's own trail is a loop, which is cut there. */
static void cut_loops(struct processes *processes)
{
    SCOPED_FREE process_id *trail = heap_allocate(processes->all.count + 1, sizeof *trail);
    for (process_id first = 1; first <= processes->all.count; first++) {
        for (process_id id = first; id && !trail[id];) {
            trail[id] = first;
            struct recorded_process *process = processes_get(processes, id);
            if (trail[process->parent] == first)
                process->parent = 0;
            id = process->parent;
        }
    }
}

void processes_link(struct processes *processes)
{
    VECTOR_EACH (process, &processes->all)
        process->parent = processes_find(processes, process->part, process->ppid, process->start);
    cut_loops(processes);
}
