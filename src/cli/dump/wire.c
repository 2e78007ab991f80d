#include "cli/dump/wire.h"

#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "profile/slr_format.h"

/*
 * One description serves both directions: each `pass` function writes its value, or replaces it
 * with what it reads. Numbers are varints, and a list is its length and its items.
 */
struct wire {
    struct buffer *out; /* NULL when reading. */
    struct reader in;
    struct tables *tables;
};

static uint64_t pass_number(struct wire *wire, uint64_t value)
{
    if (!wire->out)
        return reader_varint(&wire->in);
    buffer_add_varint(wire->out, value);
    return value;
}

/* A value that indexes a table of `count` items. */
static uint64_t pass_below(struct wire *wire, uint64_t value, uint64_t count)
{
    value = pass_number(wire, value);
    wire->in.failed |= value >= count;
    return value < count ? value : 0;
}

#define PASS(wire, field) ((field) = (__typeof__(field))pass_number(wire, (uint64_t)(field)))

/* Whether the list has an item at `index`. Reading adds it, so the bytes bound the memory. */
#define PASS_MORE(wire, list, index)                                                               \
    (pass_number(wire, (index) < (list)->count) && (VECTOR_EXTEND(list, (index) + 1), true))

/* Returns the text if it reads one, to be freed. */
static char *pass_text(struct wire *wire, const char *text)
{
    uint64_t size = pass_number(wire, text ? strlen(text) + 1 : 0);
    if (wire->out && text)
        buffer_add_string(wire->out, text);
    const uint8_t *bytes = size && !wire->out ? reader_bytes(&wire->in, size - 1) : NULL;
    return bytes ? memcpy(heap_allocate(size, 1), bytes, size - 1) : NULL;
}

static void pass_optional(struct wire *wire, char **text)
{
    char *read = pass_text(wire, *text);
    if (read)
        *text = read;
}

static void pass_string(struct wire *wire, char **text)
{
    pass_optional(wire, text);
    if (!*text && !wire->out)
        *text = heap_copy_string("");
}

static string_id pass_interned(struct wire *wire, string_id string)
{
    SCOPED_FREE char *read = pass_text(wire, tables_string(wire->tables, string));
    return read ? tables_add_string(wire->tables, read) : string;
}

static frame_id pass_frame(struct wire *wire, frame_id id)
{
    struct frame frame = wire->tables->frames.items[id];
    frame.name = pass_interned(wire, frame.name);
    frame.file = pass_interned(wire, frame.file);
    frame.short_file = pass_interned(wire, frame.short_file);
    frame.module = pass_interned(wire, frame.module);
    PASS(wire, frame.line);
    PASS(wire, frame.first_line);
    PASS(wire, frame.flags);
    frame.kind = (uint32_t)pass_below(wire, frame.kind, FRAME_OTHER + 1);
    return tables_add_frame(wire->tables, frame);
}

static stack_id pass_stack(struct wire *wire, stack_id stack)
{
    VECTOR(frame_id) frames = {0};
    for (; stack; stack = wire->tables->stacks.items[stack].parent)
        VECTOR_PUSH(&frames, wire->tables->stacks.items[stack].frame);
    for (size_t i = 0; PASS_MORE(wire, &frames, i); i++)
        frames.items[i] = pass_frame(wire, frames.items[i]);
    while (frames.count)
        stack = tables_add_stack(wire->tables, stack, frames.items[--frames.count]);
    VECTOR_DEINIT(&frames);
    return stack;
}

static labels_id pass_labels(struct wire *wire, labels_id labels)
{
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(wire->tables, labels, &list);
    labels = 0;
    for (size_t i = 0; i < SLR_LABEL_LIMIT && PASS_MORE(wire, &list.all, i); i++) {
        string_id key = pass_interned(wire, list.all.items[i].key);
        string_id value = pass_interned(wire, list.all.items[i].value);
        labels = tables_add_label_node(wire->tables, (struct label_node){labels, key, value});
    }
    return labels;
}

static void pass_frames(struct wire *wire, dump_frame_list *frames)
{
    for (size_t i = 0; PASS_MORE(wire, frames, i); i++) {
        struct dump_frame *frame = &frames->items[i];
        frame->frame = pass_frame(wire, frame->frame);
        PASS(wire, frame->address);
        PASS(wire, frame->is_entry);
        PASS(wire, frame->is_shim_entry);
        for (size_t j = 0; PASS_MORE(wire, &frame->locals, j); j++) {
            struct python_local *local = &frame->locals.items[j];
            pass_string(wire, &local->name);
            pass_string(wire, &local->value);
            PASS(wire, local->address);
            PASS(wire, local->argument);
        }
    }
}

static void pass_thread(struct wire *wire, struct dump_thread *thread)
{
    PASS(wire, thread->tid);
    PASS(wire, thread->ident);
    PASS(wire, thread->active);
    PASS(wire, thread->holds_gil);
    pass_optional(wire, &thread->name);
    SCOPED_FREE char *wait = pass_text(wire, thread->wait);
    if (wait)
        thread->wait = tables_string(wire->tables, tables_add_string(wire->tables, wait));
    pass_frames(wire, &thread->frames);
}

static void pass_future(struct wire *wire, struct python_future *future)
{
    PASS(wire, future->address);
    future->kind =
        (enum python_future_kind)pass_below(wire, future->kind, PYTHON_FUTURE_GATHER + 1);
    SCOPED_FREE char *name = pass_text(wire, buffer_string(&future->name));
    if (name)
        buffer_add_string(&future->name, name);
}

static void pass_task(struct wire *wire, struct dump_task *task)
{
    PASS(wire, task->address);
    PASS(wire, task->tid);
    task->state = (enum python_task_state)pass_below(wire, task->state, PYTHON_TASK_TORN + 1);
    pass_string(wire, &task->name);
    pass_future(wire, &task->awaited);
    for (size_t i = 0; PASS_MORE(wire, &task->gathered, i); i++)
        pass_future(wire, &task->gathered.items[i]);
    pass_frames(wire, &task->frames);
}

static void pass_process(struct wire *wire, struct dump_process *process)
{
    PASS(wire, process->pid);
    PASS(wire, process->parent);
    process->labels = pass_labels(wire, process->labels);
    pass_string(wire, &process->command);
    pass_string(wire, &process->parent_command);
    pass_optional(wire, &process->executable);
    pass_optional(wire, &process->version);
    pass_optional(wire, &process->java_version);
    for (size_t i = 0; PASS_MORE(wire, &process->threads, i); i++)
        pass_thread(wire, &process->threads.items[i]);
    for (size_t i = 0; PASS_MORE(wire, &process->tasks, i); i++)
        pass_task(wire, &process->tasks.items[i]);
}

static void pass_groups(struct wire *wire, struct dump_groups *groups)
{
    PASS(wire, groups->watched);
    for (size_t i = 0; PASS_MORE(wire, &groups->processes, i); i++) {
        struct watched_process *process = &groups->processes.items[i];
        process->labels = pass_labels(wire, process->labels);
        PASS(wire, process->is_launcher);
    }
    VECTOR_EACH (process, &groups->processes)
        process->parent = pass_below(wire, process->parent, groups->processes.count + 1);
    for (size_t i = 0; PASS_MORE(wire, &groups->threads, i); i++) {
        struct judged_thread *thread = &groups->threads.items[i];
        thread->process = pass_below(wire, thread->process, groups->processes.count);
        thread->stack = pass_stack(wire, thread->stack);
        thread->progress = (enum progress)pass_below(wire, thread->progress, PROGRESS_ENDED + 1);
        PASS(wire, thread->is_first);
        PASS(wire, thread->still_for);
    }
}

static void pass_dump(struct wire *wire, struct dump *dump, struct dump_groups *groups)
{
    for (size_t i = 0; PASS_MORE(wire, &dump->processes, i); i++)
        pass_process(wire, &dump->processes.items[i]);
    pass_groups(wire, groups);
}

void dump_wire_write(struct buffer *out, struct dump *dump, struct dump_groups *groups)
{
    pass_dump(&(struct wire){out, .tables = &dump->tables}, dump, groups);
}

static void join_groups(struct dump_groups *groups, const struct dump_groups *part,
                        struct tables *tables, struct dump_origin origin)
{
    size_t before = groups->processes.count;
    VECTOR_EACH (process, &part->processes) {
        const char *pid = tables_label(tables, process->labels, LABEL_PID);
        SCOPED_FREE char *name = heap_format("%s%s%s", origin.is_one_of_many ? origin.name : "",
                                             origin.is_one_of_many ? ":" : "", pid ? pid : "");
        process->labels = tables_add_label(tables, process->labels, origin.key, origin.name);
        process->labels = tables_add_label(tables, process->labels, LABEL_PID, name);
        process->parent += process->parent ? before : 0;
        VECTOR_PUSH(&groups->processes, *process);
    }
    VECTOR_EACH (thread, &part->threads) {
        thread->process += before;
        VECTOR_PUSH(&groups->threads, *thread);
    }
    groups->watched = MAX(groups->watched, part->watched);
}

bool dump_wire_read(const struct buffer *bytes, struct dump_origin origin, struct dump *dump,
                    struct dump_groups *groups, struct error *error)
{
    struct wire wire = {NULL, reader_over(bytes->data, bytes->length), &dump->tables};
    struct dump part = {0}; /* Only its processes are used. */
    SCOPED(dump_groups_deinit) struct dump_groups watched = {0};
    pass_dump(&wire, &part, &watched);
    bool is_sound = !wire.in.failed && !reader_remaining(&wire.in);
    if (is_sound)
        join_groups(groups, &watched, &dump->tables, origin);
    else
        dump_forget_processes(&part);
    VECTOR_EACH (process, &part.processes) {
        process->labels = tables_add_label(&dump->tables, process->labels, origin.key, origin.name);
        VECTOR_PUSH(&dump->processes, *process);
    }
    VECTOR_DEINIT(&part.processes);
    return is_sound || error_set(error, "the dump is damaged");
}
