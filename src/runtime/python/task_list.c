#include "runtime/python/task_list.h"

enum {
    FIRST_MINOR_WITH_LISTS = 14,
    TASK_LIMIT = 1 << 18,
    SET_LIMIT = 8 * TASK_LIMIT,
    STEP_LIMIT = 2 * SET_LIMIT,
    INTERPRETER_LIMIT = 256,
    SET_BATCH = 256,
    SET_DUMMY_HASH = -1,
    MODULE_STATE_WORDS = 32,
    STRUCTURE_LIMIT = 1 << 20,
    REPAIR_LIMIT = 64,
    NODE_NEXT = 0,
    NODE_PREVIOUS = 8,
};

/* The way to one interpreter's tasks. */
struct python_task_registry {
    struct python_key module, scheduled, eager, data;
    struct python_key c_module, c_class;
};

void python_task_list_deinit(struct python_task_list *list)
{
    VECTOR_DEINIT(&list->tasks);
    VECTOR_DEINIT(&list->registries);
    map_deinit(&list->places);
    *list = (struct python_task_list){0};
}

bool python_tasks_are_readable(const struct python_runtime *runtime, struct error *error)
{
    return runtime->layout.generator_frame >= 0 ||
           error_set(error,
                     "cannot read the asyncio tasks of Python %s, so only its threads are shown; "
                     "--async needs Python 3.11 or later",
                     runtime->version);
}

static bool take_steps(struct python_task_list *list, size_t count)
{
    list->steps_left -= MIN(count, list->steps_left);
    return list->steps_left;
}

static void add_task(struct python_task_list *list, uint64_t task)
{
    list->incomplete |= list->tasks.count == TASK_LIMIT;
    if (!task || list->tasks.count == TASK_LIMIT || map_get(&list->places, task))
        return;
    VECTOR_PUSH(&list->tasks, task);
    map_set(&list->places, task, (uint32_t)list->tasks.count);
}

static void add_set(struct python_task_list *list, const struct python_objects *objects,
                    uint64_t set, bool weak)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t table = python_pointer(objects, set, layout->set_table);
    uint64_t size = python_field(objects, set, layout->set_mask, 8) + 1;
    list->incomplete |= table && size > SET_LIMIT;
    for (uint64_t done = 0; table && done < MIN(size, SET_LIMIT); done += SET_BATCH) {
        struct {
            uint64_t key;
            int64_t hash;
        } entries[SET_BATCH];
        size_t count = MIN(size - done, SET_BATCH);
        if (!take_steps(list, count) || !memory_read(objects->live, table + done * sizeof *entries,
                                                     entries, count * sizeof *entries)) {
            list->incomplete = true;
            return;
        }
        for (size_t i = 0; i < count; i++)
            if (entries[i].key && entries[i].hash != SET_DUMMY_HASH)
                add_task(list, weak ? python_pointer(objects, entries[i].key, layout->weak_referent)
                                    : entries[i].key);
    }
}

static bool are_offsets(const struct python_asyncio_offsets *offsets, uint64_t task_size)
{
    return task_size && offsets->task_size == task_size && offsets->task_name < task_size &&
           offsets->task_coroutine < task_size && offsets->task_node < task_size &&
           offsets->task_node && offsets->interpreter_size < STRUCTURE_LIMIT &&
           offsets->interpreter_tasks < offsets->interpreter_size &&
           offsets->thread_size < STRUCTURE_LIMIT && offsets->thread_tasks < offsets->thread_size;
}

/* No symbol names the section and its header is not loaded, but the module's state points to it. */
static void find_offsets(struct python_task_list *list, const struct python_objects *objects,
                         uint64_t interpreter, struct python_task_registry *registry)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t module = python_module(objects, interpreter, &registry->c_module);
    uint64_t state = python_pointer(objects, module, layout->module_state);
    uint64_t task_class = python_attribute(objects, module, &registry->c_class);
    uint64_t task_size = python_field(objects, task_class, layout->type_basic_size, 8);
    for (int64_t i = 0; task_size && i < MODULE_STATE_WORDS; i++) {
        struct python_asyncio_offsets offsets;
        if (memory_read(objects->runtime.memory, python_pointer(objects, state, i * 8), &offsets,
                        sizeof offsets) &&
            are_offsets(&offsets, task_size)) {
            list->offsets = offsets;
            return;
        }
    }
    list->incomplete |= task_size != 0;
}

/* Where a task has left the ring under us, go back to one that is still in it, and look again. */
static void add_ring(struct python_task_list *list, struct python_objects *objects, uint64_t head)
{
    size_t first = list->tasks.count;
    size_t repairs = 0;
    uint64_t node = head;
    for (size_t steps = 0; steps <= TASK_LIMIT && repairs <= REPAIR_LIMIT && take_steps(list, 1);
         steps++) {
        uint64_t next = python_pointer(objects, node, NODE_NEXT);
        if (next == head || (!next && node == head))
            return;
        if (next && python_pointer(objects, next, NODE_PREVIOUS) == node) {
            add_task(list, next - list->offsets.task_node);
            node = next;
            continue;
        }
        block_cache_reset(&objects->cache, objects->live);
        repairs++;
        take_steps(list, SET_BATCH);
        size_t back = (size_t)1 << MIN(repairs, 20);
        node = list->tasks.count - first < back
                   ? head
                   : list->tasks.items[list->tasks.count - back] + list->offsets.task_node;
    }
    list->incomplete = true;
}

static void add_interpreter(struct python_task_list *list, struct python_objects *objects,
                            uint64_t interpreter, struct python_task_registry *registry)
{
    int minor = objects->runtime.layout.minor;
    if (!registry->module.text)
        *registry = (struct python_task_registry){
            .module = {"asyncio.tasks"},
            .scheduled = {minor == 11 ? "_all_tasks" : "_scheduled_tasks"},
            .eager = {"_eager_tasks"},
            .data = {"data"},
            .c_module = {"_asyncio"},
            .c_class = {"Task"},
        };
    /* Each search of a dict may be long, too. */
    if (!take_steps(list, STEP_LIMIT / INTERPRETER_LIMIT)) {
        list->incomplete = true;
        return;
    }
    uint64_t module = python_module(objects, interpreter, &registry->module);
    if (!module)
        return;
    uint64_t weak_set = python_attribute(objects, module, &registry->scheduled);
    add_set(list, objects, python_attribute(objects, weak_set, &registry->data), true);
    if (minor > 11)
        add_set(list, objects, python_attribute(objects, module, &registry->eager), false);
    if (minor >= FIRST_MINOR_WITH_LISTS && !list->offsets.task_size)
        find_offsets(list, objects, interpreter, registry);
    if (list->offsets.task_size)
        add_ring(list, objects, interpreter + list->offsets.interpreter_tasks);
}

void python_task_list_read(struct python_task_list *list, struct python_objects *objects,
                           const struct python_threads *threads)
{
    list->tasks.count = 0;
    list->incomplete = false;
    list->steps_left = STEP_LIMIT;
    map_clear(&list->places);
    /* The oldest interpreter comes first, so that each tends to keep its registry. */
    size_t count = threads->interpreters.count;
    VECTOR_EXTEND(&list->registries, count);
    for (size_t i = 0; i < count; i++)
        add_interpreter(list, objects, threads->interpreters.items[count - 1 - i].address,
                        &list->registries.items[i]);
    for (size_t i = threads->threads.count; list->offsets.task_size && i-- > 0;) {
        const struct python_thread_state *state = &threads->threads.items[i].state;
        if (python_pointer(objects, state->address, objects->runtime.layout.thread_interpreter) ==
            state->interpreter)
            add_ring(list, objects, state->address + list->offsets.thread_tasks);
    }
}
