#include "runtime/python/task_object.h"

#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"

#define DEFAULT_NAME "Task-"

enum {
    ATTEMPTS = 3,
    NAME_LIMIT = 256,
    TASK_SIZE_LIMIT = 512,
    STATE_PENDING = 0,
};

enum class_flag {
    CLASS_KNOWN = 1 << 0,
    CLASS_IN_C = 1 << 1, /* It is _asyncio.Future, or derived from it. */
    CLASS_C_TASK = 1 << 2,
    CLASS_GATHER = 1 << 3,
};

/* One reading of one object. */
struct visit {
    struct python_task_reader *reader;
    const struct python_objects *objects;
    struct trail *trail;
    uint64_t object, class;
    uint32_t class_flags;
};

void python_task_deinit(struct python_task *task)
{
    buffer_deinit(&task->name);
    buffer_deinit(&task->awaited.name);
    free(task->stack.frames);
    *task = (struct python_task){0};
}

void python_task_reader_deinit(struct python_task_reader *reader)
{
    map_deinit(&reader->classes);
    *reader = (struct python_task_reader){0};
}

void python_task_reader_prepare(struct python_task_reader *reader,
                                const struct python_task_list *list)
{
    const size_t class_limit = 256;
    if (reader->classes.count > class_limit)
        map_clear(&reader->classes);
    reader->state_key.text = "_state";
    reader->coroutine_key.text = "_coro";
    reader->name_key.text = "_name";
    reader->waiter_key.text = "_fut_waiter";
    reader->children_key.text = "_children";
    if (list->offsets.task_size) {
        reader->coroutine_offset = (int64_t)list->offsets.task_coroutine;
        reader->name_offset = (int64_t)list->offsets.task_name;
    }
}

/*
 * The C classes have no member tables, only getters. A future's state is among a few small fields
 * that come last, or just before its dict while it has one of its own.
 */
static void locate_state(struct visit *visit, uint64_t future_class)
{
    const struct python_layout *layout = &visit->objects->runtime.layout;
    int64_t dict = (int64_t)python_field(visit->objects, future_class, layout->type_dict_offset, 8);
    int64_t size = (int64_t)python_field(visit->objects, future_class, layout->type_basic_size, 8);
    visit->reader->state_offset = dict > 0 ? dict - 16 : size - 8;
}

/* A task's waiter, coroutine, name and context follow each other, and the last has a fixed type. */
static void locate_coroutine(struct visit *visit)
{
    const struct python_objects *objects = visit->objects;
    uint64_t class = python_base_named(objects, visit->class, "_asyncio.Task");
    uint64_t size = python_field(objects, class, objects->runtime.layout.type_basic_size, 8);
    for (int64_t at = (int64_t)MIN(size, TASK_SIZE_LIMIT) - 8; at > visit->reader->state_offset;
         at -= 8) {
        uint64_t type = python_type_of(objects, python_pointer(objects, visit->object, at));
        if (python_type_is_named(objects, type, "_contextvars.Context")) {
            visit->reader->name_offset = at - 8;
            visit->reader->coroutine_offset = at - 16;
            return;
        }
    }
}

static uint64_t witness(struct visit *visit, uint64_t object, int32_t offset, size_t size)
{
    return trail_field(visit->trail, visit->objects->runtime.memory, object + offset, size);
}

static void classify(struct visit *visit)
{
    const struct python_objects *objects = visit->objects;
    struct python_task_reader *reader = visit->reader;
    uint64_t class = visit->class =
        witness(visit, visit->object, objects->runtime.layout.object_type, 8);
    visit->class_flags = map_get(&reader->classes, class);
    if (!visit->class_flags) {
        uint64_t future_class = python_base_named(objects, class, "_asyncio.Future");
        visit->class_flags = CLASS_KNOWN | (future_class ? CLASS_IN_C : 0);
        if (future_class)
            locate_state(visit, future_class);
        if (python_base_named(objects, class, "_asyncio.Task"))
            visit->class_flags |= CLASS_C_TASK;
        if (python_type_is_named(objects, class, "_GatheringFuture"))
            visit->class_flags |= CLASS_GATHER;
        map_set(&reader->classes, class, visit->class_flags);
    }
    if (visit->class_flags & CLASS_C_TASK && !reader->coroutine_offset)
        locate_coroutine(visit);
}

/* A field of the C structure, or the attribute that stands for it in the Python class. */
static uint64_t member(struct visit *visit, int64_t offset, struct python_key *name)
{
    struct python_entry entry = {.slot = visit->object + offset};
    bool found = visit->class_flags & CLASS_IN_C
                     ? offset > 0
                     : python_attribute_find(visit->objects, visit->object, name, &entry);
    return found ? trail_field(visit->trail, visit->objects->runtime.memory, entry.slot, 8) : 0;
}

static bool is_pending(struct visit *visit)
{
    uint64_t state = member(visit, visit->reader->state_offset, &visit->reader->state_key);
    if (visit->class_flags & CLASS_IN_C)
        return (uint32_t)state == STATE_PENDING;
    /* Python's Future leaves the attribute to its class until it is done. */
    SCOPED(buffer_deinit) struct buffer text = {0};
    return !state || !python_string_read(&visit->objects->runtime, state, NAME_LIMIT, &text) ||
           strcmp(buffer_string(&text), "PENDING") == 0;
}

static uint64_t coroutine_of(struct visit *visit)
{
    if (visit->class_flags & CLASS_IN_C && !(visit->class_flags & CLASS_C_TASK))
        return 0;
    return member(visit, visit->reader->coroutine_offset, &visit->reader->coroutine_key);
}

/* From 3.12 the C class keeps only the number of a default name, until it is asked for. */
static void read_name(struct visit *visit, struct buffer *out)
{
    const struct python_objects *objects = visit->objects;
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t name = member(visit, visit->reader->name_offset, &visit->reader->name_key);
    uint64_t flags = python_type_flags(objects, witness(visit, name, layout->object_type, 8));
    struct python_integer number;
    struct python_text text;
    if (flags & PYTHON_TYPE_INTEGER && python_integer_read(objects, name, &number)) {
        witness(visit, name, layout->integer_digits, 4);
        buffer_format(out, DEFAULT_NAME "%" PRIu64, number.magnitude);
    } else if (flags & PYTHON_TYPE_STRING && python_string_locate(&objects->runtime, name, &text)) {
        uint8_t start[TRAIL_STEP_LIMIT];
        size_t with_terminator = (text.length + 1) * text.width;
        trail_read(visit->trail, objects->runtime.memory, text.address, start,
                   MIN(with_terminator, sizeof start));
        python_string_read(&objects->runtime, name, NAME_LIMIT, out);
    }
}

void python_future_read(struct python_task_reader *reader, const struct python_objects *objects,
                        uint64_t address, struct python_future *future, struct trail *trail)
{
    SCOPED(trail_deinit) struct trail unwanted = {0};
    struct visit visit = {reader, objects, trail ? trail : &unwanted, address};
    buffer_truncate(&future->name, 0);
    future->address = address;
    future->kind = PYTHON_FUTURE_NONE;
    char class[PYTHON_TYPE_NAME_SIZE];
    classify(&visit);
    if (!python_type_name(objects, visit.class, class) || strcmp(class, "NoneType") == 0 ||
        !is_pending(&visit))
        return;
    if (coroutine_of(&visit)) {
        future->kind = PYTHON_FUTURE_TASK;
        read_name(&visit, &future->name);
        return;
    }
    future->kind = visit.class_flags & CLASS_GATHER ? PYTHON_FUTURE_GATHER : PYTHON_FUTURE_PLAIN;
    const char *dot = strrchr(class, '.');
    const char *name = dot ? dot + 1 : class;
    text_add_valid(&future->name, name, strlen(name));
}

bool python_gather_locate(struct python_task_reader *reader, const struct python_objects *objects,
                          uint64_t gather, uint64_t *items, uint64_t *count)
{
    uint64_t children = python_attribute(objects, gather, &reader->children_key);
    return python_sequence_locate(objects, children, items, count);
}

static enum python_task_state read_once(struct visit *visit, struct python_task *task)
{
    struct python_task_reader *reader = visit->reader;
    buffer_truncate(&task->name, 0);
    task->awaited.kind = PYTHON_FUTURE_NONE;
    task->stack.count = 0;
    trail_clear(visit->trail);
    classify(visit);
    bool pending = is_pending(visit);
    if (pending && visit->class_flags & CLASS_C_TASK && !reader->coroutine_offset)
        return PYTHON_TASK_TORN;
    uint64_t coroutine = pending ? coroutine_of(visit) : 0;
    /* No trail shows that an attribute is still absent, as it seems while a dict is being made. */
    if (pending && !coroutine)
        trail_clear(visit->trail);
    if (!coroutine)
        return PYTHON_TASK_DONE;

    read_name(visit, &task->name);
    switch (python_coroutine_walk(visit->objects, coroutine, visit->trail, &task->stack)) {
    case PYTHON_COROUTINE_NEW:
        return PYTHON_TASK_NEW;
    case PYTHON_COROUTINE_RUNNING:
        return PYTHON_TASK_RUNNING;
    case PYTHON_COROUTINE_FINISHED:
        return PYTHON_TASK_DONE;
    case PYTHON_COROUTINE_BROKEN:
        return PYTHON_TASK_TORN;
    case PYTHON_COROUTINE_SUSPENDED:
    case PYTHON_COROUTINE_FOREIGN:
        break;
    }
    uint64_t waiter = member(visit, reader->coroutine_offset - 8, &reader->waiter_key);
    python_future_read(reader, visit->objects, waiter, &task->awaited, visit->trail);
    return task->awaited.kind == PYTHON_FUTURE_NONE ? PYTHON_TASK_READY : PYTHON_TASK_WAITING;
}

void python_task_read(struct python_task_reader *reader, struct python_objects *objects,
                      uint64_t address, struct python_task *task, struct trail *trail)
{
    struct visit visit = {reader, objects, trail, address};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (attempt)
            block_cache_reset(&objects->cache, objects->live);
        task->state = read_once(&visit, task);
        if (task->state == PYTHON_TASK_DONE)
            return;
        if (task->state == PYTHON_TASK_RUNNING) {
            trail_clear(trail);
            return;
        }
        if (task->state != PYTHON_TASK_TORN && trail_holds(trail, objects->live))
            return;
    }
    task->state = PYTHON_TASK_TORN;
    task->stack.count = 0;
    task->awaited.kind = PYTHON_FUTURE_NONE;
    trail_clear(trail);
}

bool python_task_name_is_default(const char *name)
{
    if (!text_starts_with(name, DEFAULT_NAME))
        return !*name;
    name += strlen(DEFAULT_NAME);
    return *name && !name[strspn(name, "0123456789")];
}
