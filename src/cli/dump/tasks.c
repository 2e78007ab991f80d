#include "cli/dump/tasks.h"

#include "base/heap.h"
#include "base/scope.h"
#include "cli/dump/watchdog.h"

enum {
    GATHER_LIMIT = 1 << 18
};

const char *dump_task_state_name(enum python_task_state state)
{
    static const char *const names[] = {
        [PYTHON_TASK_NEW] = "new",         [PYTHON_TASK_READY] = "ready",
        [PYTHON_TASK_WAITING] = "waiting", [PYTHON_TASK_RUNNING] = "running",
        [PYTHON_TASK_DONE] = "done",       [PYTHON_TASK_TORN] = "unknown",
    };
    return names[state];
}

const char *dump_future_kind_name(enum python_future_kind kind)
{
    return kind == PYTHON_FUTURE_TASK ? "task" : kind == PYTHON_FUTURE_GATHER ? "gather" : "future";
}

static void add_gathered(struct python_task_reader *reader, struct dump *dump,
                         struct dump_task *task)
{
    const struct python_objects *objects = &dump->objects;
    uint64_t items = 0;
    uint64_t count = 0;
    if (!python_gather_locate(reader, objects, task->awaited.address, &items, &count))
        return;
    for (uint64_t i = 0; i < MIN(count, GATHER_LIMIT) && dump_spend(dump, 1); i++) {
        struct python_future future = {0};
        python_future_read(reader, objects, python_pointer(objects, items + i * 8, 0), &future,
                           NULL);
        if (future.kind != PYTHON_FUTURE_NONE)
            VECTOR_PUSH(&task->gathered, future);
    }
}

/* A running task's frames are those of its thread, from the leaf to the task's own coroutine. */
static bool borrow_frames(const struct dump_process *process, uint64_t coroutine_frame,
                          struct dump_task *task)
{
    VECTOR_EACH (thread, &process->threads) {
        VECTOR_EACH (last, &thread->frames) {
            if (last->address != coroutine_frame)
                continue;
            for (const struct dump_frame *frame = thread->frames.items; frame <= last; frame++)
                VECTOR_PUSH(&task->frames, (struct dump_frame){frame->frame, frame->address});
            task->tid = thread->tid;
            return true;
        }
    }
    return false;
}

static void add_task(const struct dump_source *source, struct python_task_reader *reader,
                     uint64_t address, struct python_task *found)
{
    struct dump_task task = {address, heap_copy_string(buffer_string(&found->name)), found->state};
    task.awaited = found->awaited;
    found->awaited = (struct python_future){0};
    if (task.awaited.kind == PYTHON_FUTURE_GATHER)
        add_gathered(reader, source->dump, &task);
    if (task.state == PYTHON_TASK_TORN)
        dump_add_unreadable(source->dump, &task.frames);
    else if (task.state != PYTHON_TASK_RUNNING ||
             !borrow_frames(source->process, found->stack.frames[0].address, &task))
        dump_add_stack(source, &found->stack, &task.frames);
    VECTOR_PUSH(&source->process->tasks, task);
}

static int compare_tasks(const void *left, const void *right)
{
    const struct dump_task *one = left;
    const struct dump_task *other = right;
    int order = strverscmp(one->name, other->name);
    return order ? order : (one->address > other->address) - (one->address < other->address);
}

void dump_add_tasks(const struct dump_source *source)
{
    struct dump *dump = source->dump;
    struct dump_process *process = source->process;
    struct error error;
    if (!dump->options.tasks)
        return;
    if (!python_tasks_are_readable(source->runtime, &error)) {
        dump_warn(dump, &error);
        return;
    }
    SCOPED(python_task_list_deinit) struct python_task_list list = {0};
    SCOPED(python_task_reader_deinit) struct python_task_reader reader = {0};
    SCOPED(python_task_deinit) struct python_task found = {0};
    SCOPED(trail_deinit) struct trail trail = {0};
    python_objects_reset(&dump->objects, source->runtime);
    python_task_list_read(&list, &dump->objects, source->states);
    python_task_reader_prepare(&reader, &list);
    if (list.incomplete) {
        error_set(&error, "could not list all the asyncio tasks of process %d", process->pid);
        dump_warn(dump, &error);
    }
    VECTOR_EACH (address, &list.tasks) {
        dump_watchdog_feed();
        python_task_read(&reader, &dump->objects, *address, &found, &trail);
        if (found.state != PYTHON_TASK_DONE)
            add_task(source, &reader, *address, &found);
        /* What was read in vain, or borrowed, has not been counted yet. */
        size_t uncounted = found.state == PYTHON_TASK_TORN ? trail.steps.capacity
                           : found.state == PYTHON_TASK_RUNNING
                               ? process->tasks.items[process->tasks.count - 1].frames.count
                               : 0;
        if (!dump_spend(dump, uncounted))
            break;
    }
    if (process->tasks.count)
        qsort(process->tasks.items, process->tasks.count, sizeof *process->tasks.items,
              compare_tasks);
}
