#include "analysis/roots.h"

#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"

void roots_deinit(struct roots *roots)
{
    map_deinit(&roots->by_process);
    map_deinit(&roots->by_origin);
}

static stack_id add_process(struct tables *tables, stack_id parent, int64_t pid,
                            const char *command, const char *place)
{
    SCOPED_FREE char *name =
        heap_format("process %" PRId64 ":\"%s\"%s%s", pid, command ? command : "",
                    place ? " on " : "", place ? place : "");
    return tables_add_stack(tables, parent, tables_add_marker(tables, name));
}

static stack_id add_ancestors(struct roots *roots, stack_id group, process_id id)
{
    const struct processes *processes = &roots->aggregate->summary.processes;
    VECTOR(process_id) path = {0};
    stack_id known = 0;
    id = id ? processes_get(processes, id)->parent : 0;
    for (; id && !(known = map_get(&roots->by_process, map_key(group, id)));
         id = processes_get(processes, id)->parent)
        VECTOR_PUSH(&path, id);
    stack_id stack = known ? known : group;
    while (path.count) {
        id = path.items[--path.count];
        const struct recorded_process *process = processes_get(processes, id);
        stack = add_process(&roots->aggregate->tables, stack, process->pid, process->command,
                            aggregate_place(roots->aggregate, process->labels));
        map_set(&roots->by_process, map_key(group, id), stack);
    }
    VECTOR_DEINIT(&path);
    return stack;
}

void roots_add_thread_id(struct buffer *out, const struct tables *tables, labels_id labels)
{
    const char *tid = tables_label(tables, labels, LABEL_TID);
    if (tid)
        buffer_add_string(out, tid);
    else
        buffer_format(out, "0x%" PRIX64,
                      (uint64_t)tables_number_label(tables, labels, LABEL_THREAD_ID, 0));
}

static stack_id add_thread(struct tables *tables, stack_id parent, labels_id labels,
                           const char *place)
{
    const char *name = tables_label(tables, labels, LABEL_THREAD);
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_add_string(&text, "thread (");
    roots_add_thread_id(&text, tables, labels);
    buffer_format(&text, ")%s%s", name ? ": " : "", name ? name : "");
    if (place)
        buffer_format(&text, " on %s", place);
    return tables_add_stack(tables, parent, tables_add_marker(tables, buffer_string(&text)));
}

stack_id roots_of_origin(struct roots *roots, labels_id labels, process_id process)
{
    stack_id stack = map_get(&roots->by_origin, map_key(labels, process));
    if (stack)
        return stack;
    struct tables *tables = &roots->aggregate->tables;
    int64_t pid = aggregate_pid(roots->aggregate, labels);
    const char *place = aggregate_place(roots->aggregate, labels);
    if (roots->aggregate->groups_are_roots)
        stack = filter_group_frames(roots->aggregate->filter, tables, labels);
    if (roots->processes && pid != NOT_MEASURED) {
        stack = add_process(tables, add_ancestors(roots, stack, process), pid,
                            tables_label(tables, labels, LABEL_PROCESS), place);
        place = NULL;
    }
    if (roots->threads)
        stack = add_thread(tables, stack, labels, place);
    if (stack)
        map_set(&roots->by_origin, map_key(labels, process), stack);
    return stack;
}

stack_id roots_of_sample(struct roots *roots, const struct sample *sample)
{
    return roots_of_origin(roots, sample->labels, aggregate_process(roots->aggregate, sample));
}
