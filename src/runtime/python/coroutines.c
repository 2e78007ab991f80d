#include "runtime/python/coroutines.h"

#include "base/heap.h"

enum {
    DEPTH_LIMIT = 16384,
    WRAPPER_LIMIT = 8,
    FIRST_CAPACITY = 16,
    RESUME_ARGUMENT = 3, /* From a yield, the distance to the next instruction's argument. */
    RESUME_AFTER_YIELD_FROM = 2,
};

struct chain_walk {
    const struct python_objects *objects;
    struct trail *trail;
    uint64_t generator;
    bool broken;
    uint8_t bytes[TRAIL_STEP_LIMIT]; /* Its state, then the head of its frame. */
};

/* The generator that the awaitable is or stands for, or 0. */
static uint64_t unwrap(struct chain_walk *walk, uint64_t object)
{
    const struct python_objects *objects = walk->objects;
    const struct python_runtime *runtime = &objects->runtime;
    static const char *const generators[] = {"coroutine", "generator", "async_generator"};
    /* Each of these begins with a pointer to what it wraps. */
    static const char *const wrappers[] = {"async_generator_asend", "async_generator_athrow",
                                           "anext_awaitable", "coroutine_wrapper"};
    for (size_t depth = 0; object && depth < WRAPPER_LIMIT; depth++) {
        char name[PYTHON_TYPE_NAME_SIZE];
        uint64_t type = python_type_of(objects, object);
        walk->broken |= !python_type_name(objects, type, name);
        for (size_t i = 0; i < ARRAY_LENGTH(generators); i++)
            if (strcmp(name, generators[i]) == 0)
                return object;
        /* A generator's frame vouches for it. Of anything else we rely on the type. */
        walk->broken |= type != trail_field(walk->trail, runtime->memory,
                                            object + runtime->layout.object_type, 8);
        bool wraps = false;
        for (size_t i = 0; i < ARRAY_LENGTH(wrappers); i++)
            wraps |= strcmp(name, wrappers[i]) == 0;
        if (!wraps)
            break;
        object =
            trail_field(walk->trail, runtime->memory, object + runtime->layout.object_header, 8);
    }
    return 0;
}

static const uint8_t *view_frame(void *context, uint64_t address, size_t length)
{
    struct chain_walk *walk = context;
    const struct python_runtime *runtime = &walk->objects->runtime;
    uint64_t start = walk->generator + runtime->layout.generator_state;
    return trail_read(walk->trail, runtime->memory, start, walk->bytes, address - start + length)
               ? walk->bytes + (address - start)
               : NULL;
}

/* `*delegates` tells a frame that stopped in `await` or `yield from` from one that just yielded. */
static enum python_coroutine_state read_generator(struct chain_walk *walk,
                                                  struct python_frame *frame, bool *delegates)
{
    const struct python_layout *layout = &walk->objects->runtime.layout;
    struct python_walker walker = {layout, 0, walk, view_frame};
    uint64_t previous = 0;
    walk->bytes[0] = (uint8_t)layout->generator_created;
    bool read =
        python_read_frame(&walker, walk->generator + layout->generator_frame, frame, &previous);
    uint8_t state = (uint8_t)(walk->bytes[0] - layout->generator_created);
    uint8_t executing = (uint8_t)(layout->generator_executing - layout->generator_created);
    if (state > executing)
        return PYTHON_COROUTINE_FINISHED;
    if (!read || !frame->code || !(frame->flags & PYTHON_FRAME_GENERATOR))
        return PYTHON_COROUTINE_BROKEN;
    if (!state || state == executing)
        return state ? PYTHON_COROUTINE_RUNNING : PYTHON_COROUTINE_NEW;

    /* Before 3.13 there is one suspended state, and only the bytecode tells the two apart. */
    *delegates = executing > 2 ? state > 1
                               : python_field(walk->objects, frame->instruction, RESUME_ARGUMENT,
                                              1) >= RESUME_AFTER_YIELD_FROM;
    return PYTHON_COROUTINE_SUSPENDED;
}

static uint64_t awaited_by(struct chain_walk *walk, const struct python_frame *frame)
{
    const struct python_runtime *runtime = &walk->objects->runtime;
    uint64_t slot = frame->stack_top - (uint64_t)runtime->layout.generator_awaited_depth * 8;
    return trail_field(walk->trail, runtime->memory, slot, 8) &
           ~(uint64_t)runtime->layout.reference_tags;
}

static void push(struct python_stack *stack, struct python_frame frame)
{
    if (stack->count == stack->capacity) {
        stack->capacity = MAX(2 * stack->capacity, FIRST_CAPACITY);
        stack->frames = heap_resize(stack->frames, stack->capacity, sizeof *stack->frames);
    }
    stack->frames[stack->count++] = frame;
}

static void reverse(struct python_stack *stack)
{
    for (size_t i = 0; i < stack->count / 2; i++) {
        struct python_frame frame = stack->frames[i];
        stack->frames[i] = stack->frames[stack->count - 1 - i];
        stack->frames[stack->count - 1 - i] = frame;
    }
}

enum python_coroutine_state python_coroutine_walk(const struct python_objects *objects,
                                                  uint64_t coroutine, struct trail *trail,
                                                  struct python_stack *stack)
{
    *stack = (struct python_stack){.frames = stack->frames, .capacity = stack->capacity};
    struct chain_walk walk = {objects, trail};
    walk.generator = unwrap(&walk, coroutine);
    enum python_coroutine_state outermost = PYTHON_COROUTINE_FOREIGN;
    while (walk.generator) {
        struct python_frame frame;
        bool delegates = false;
        enum python_coroutine_state state = read_generator(&walk, &frame, &delegates);
        if (!stack->count)
            outermost = state;
        else if (state != PYTHON_COROUTINE_SUSPENDED || stack->count == DEPTH_LIMIT)
            return PYTHON_COROUTINE_BROKEN;
        if (state == PYTHON_COROUTINE_FINISHED || state == PYTHON_COROUTINE_BROKEN)
            break;
        push(stack, frame);
        walk.generator = delegates ? unwrap(&walk, awaited_by(&walk, &frame)) : 0;
    }
    reverse(stack);
    return walk.broken ? PYTHON_COROUTINE_BROKEN : outermost;
}
