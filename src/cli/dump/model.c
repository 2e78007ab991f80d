#include "cli/dump/model.h"

#include "base/heap.h"
#include "base/scope.h"
#include "capture/capture.h"
#include "runtime/python/naming.h"

#define MARKER_UNREADABLE "<stack could not be read>"

enum {
    CACHED_PAGES = 256,
    ITEM_LIMIT = 1 << 22,
    MINOR_WITH_ENTRY_FLAG = 11, /* Before it every frame is entered from C; after it, by a shim. */
};

void dump_init(struct dump *dump, struct dump_options options)
{
    *dump = (struct dump){.options = options};
    tables_init(&dump->tables);
    python_objects_init(&dump->objects, MEMORY_PAGE, CACHED_PAGES);
}

static void frames_deinit(dump_frame_list *frames)
{
    VECTOR_EACH (frame, frames)
        python_locals_deinit(&frame->locals);
    VECTOR_DEINIT(frames);
}

void dump_thread_deinit(struct dump_thread *thread)
{
    free(thread->name);
    frames_deinit(&thread->frames);
}

static void process_part_deinit(struct dump_process *process)
{
    VECTOR_EACH (thread, &process->threads)
        dump_thread_deinit(thread);
    VECTOR_EACH (task, &process->tasks) {
        VECTOR_EACH (future, &task->gathered)
            buffer_deinit(&future->name);
        VECTOR_DEINIT(&task->gathered);
        buffer_deinit(&task->awaited.name);
        frames_deinit(&task->frames);
        free(task->name);
    }
    VECTOR_DEINIT(&process->threads);
    VECTOR_DEINIT(&process->tasks);
    free(process->command);
    free(process->parent_command);
    free(process->executable);
    free(process->version);
    free(process->java_version);
}

void dump_forget_processes(struct dump *dump)
{
    VECTOR_EACH (process, &dump->processes)
        process_part_deinit(process);
    dump->processes.count = dump->items = 0;
}

void dump_deinit(struct dump *dump)
{
    dump_forget_processes(dump);
    VECTOR_EACH (warning, &dump->warnings)
        free(*warning);
    VECTOR_DEINIT(&dump->processes);
    VECTOR_DEINIT(&dump->warnings);
    python_objects_deinit(&dump->objects);
    tables_deinit(&dump->tables);
}

void dump_warn(struct dump *dump, const struct error *error)
{
    VECTOR_EACH (warning, &dump->warnings)
        if (strcmp(*warning, error->message) == 0)
            return;
    VECTOR_PUSH(&dump->warnings, heap_copy_string(error->message));
}

bool dump_spend(struct dump *dump, size_t count)
{
    dump->items += count;
    if (dump->items < ITEM_LIMIT)
        return true;
    dump_warn(dump,
              &(struct error){0, "there are too many frames and variables, so some are left out; "
                                 "dump fewer processes, or leave out --locals and --async"});
    return false;
}

void dump_locals_deinit(dump_locals *locals)
{
    VECTOR_EACH (list, locals)
        python_locals_deinit(list);
    VECTOR_DEINIT(locals);
}

void dump_read_locals(struct dump *dump, const struct python_runtime *runtime,
                      const struct python_stack *stack, bool still, dump_locals *locals)
{
    dump_locals_deinit(locals);
    if (!dump->options.value_limit || !stack->count)
        return;
    python_objects_reset(&dump->objects, runtime);
    VECTOR_EXTEND(locals, stack->count);
    /* A variable takes several times the room of a frame. */
    for (size_t i = 0; i < stack->count && dump_spend(dump, i ? 4 * locals->items[i - 1].count : 0);
         i++)
        python_locals_read(&dump->objects, &stack->frames[i], dump->options.value_limit,
                           &locals->items[i]);
    if (still)
        return;
    python_objects_reset(&dump->objects, runtime);
    for (size_t i = 0; i < stack->count; i++)
        python_locals_confirm(&dump->objects, &stack->frames[i], dump->options.value_limit,
                              &locals->items[i]);
}

/* Naming leaves some frames out and adds markers, so look for the frame that got this name. */
static size_t find_named(const struct dump_source *source, const struct python_stack *stack,
                         size_t from, frame_id wanted)
{
    for (; from < stack->count; from++) {
        frame_id named = 0;
        const struct python_frame *frame = &stack->frames[from];
        /* The cache of code may have started again since the stack was named. */
        if (python_codes_name(source->codes, frame, &named) == PYTHON_UNNAMED) {
            python_codes_refresh(source->codes, &(struct python_stack){&stack->frames[from], 1, 1});
            python_codes_name(source->codes, frame, &named);
        }
        if (named == wanted)
            break;
    }
    return from;
}

void dump_add_frames(const struct dump_source *source, stack_id named,
                     const struct python_stack *stack, dump_locals *locals, dump_frame_list *frames)
{
    const struct tables *tables = &source->dump->tables;
    bool has_shims = source->runtime->layout.minor > MINOR_WITH_ENTRY_FLAG;
    if (!dump_spend(source->dump, stack->count)) {
        dump_add_unreadable(source->dump, frames);
        return;
    }
    for (size_t next = 0; named; named = tables->stacks.items[named].parent) {
        struct dump_frame frame = {tables->stacks.items[named].frame};
        size_t index = tables->frames.items[frame.frame].kind == FRAME_PYTHON
                           ? find_named(source, stack, next, frame.frame)
                           : stack->count;
        if (index < stack->count) {
            bool from_c = stack->frames[index].flags & PYTHON_FRAME_ENTRY;
            frame.address = stack->frames[index].address;
            frame.is_entry = from_c && !has_shims;
            frame.is_shim_entry = from_c && has_shims;
            next = index + 1;
        }
        if (tables->frames.items[frame.frame].kind == FRAME_NATIVE)
            frame.is_entry = frame.is_shim_entry = true;
        if (index < locals->count) {
            frame.locals = locals->items[index];
            locals->items[index] = (python_local_list){0};
        }
        frame.is_shim_entry |= !tables->stacks.items[named].parent;
        VECTOR_PUSH(frames, frame);
    }
}

void dump_add_stack(const struct dump_source *source, const struct python_stack *stack,
                    dump_frame_list *frames)
{
    SCOPED(dump_locals_deinit) dump_locals locals = {0};
    dump_read_locals(source->dump, source->runtime, stack, source->dump->core_path, &locals);
    python_codes_refresh(source->codes, stack);
    struct python_naming_request request = {source->codes, &source->dump->tables, 0, stack->count};
    dump_add_frames(source, python_name_stack(&request, stack), stack, &locals, frames);
}

void dump_add_unreadable(struct dump *dump, dump_frame_list *frames)
{
    VECTOR_PUSH(frames, (struct dump_frame){tables_add_marker(&dump->tables, MARKER_UNREADABLE)});
}

struct dump_thread dump_walk_state(const struct dump_source *source,
                                   const struct python_thread *state)
{
    struct thread nobody = {0}; /* Never able to run. */
    SCOPED(capture_deinit) struct capture capture = {.thread = &nobody, .runtime = source->runtime};
    struct python_thread_state own = state->state;
    own.lent = false;
    VECTOR_PUSH(&capture.states, own);
    struct snapshot *snapshot = snapshot_create();
    bool walked = dump_spend(source->dump, 0) &&
                  capture_walk(&capture, snapshot, false, &capture.stack) == PYTHON_WALKED;
    snapshot_destroy(snapshot);

    struct dump_thread thread = {state->tid, own.ident, .holds_gil = capture.stack.holds_gil};
    if (walked)
        dump_add_stack(source, &capture.stack, &thread.frames);
    else
        dump_add_unreadable(source->dump, &thread.frames);
    dump_spend(source->dump, walked ? 0 : capture.stack.count);
    return thread;
}
