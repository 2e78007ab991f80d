#include "runtime/python/coherence.h"

enum {
    /* Before 3.13 a call's first slot is empty unless it is a method's, and the function follows.
     */
    FIRST_MINOR_WITH_FUNCTION_FIRST = 13,
    CALLEE_REACH = 64, /* Words from the top of a value stack to the next frame, at most. */
};

static const struct python_frame *at_depth(const struct python_stack *stack, size_t depth)
{
    return &stack->frames[stack->count - 1 - depth];
}

static bool is_direct(const struct python_frame *callee)
{
    return !(callee->flags & (PYTHON_FRAME_ENTRY | PYTHON_FRAME_GENERATOR));
}

static bool is_calling(const struct python_walker *walker, const struct python_frame *caller,
                       const struct python_frame *callee)
{
    /* A frame that has not begun has a saved top too, with an earlier frame's slots above it. */
    uint64_t start = caller->code + (uint64_t)walker->layout->code_bytecode;
    bool begun = caller->instruction != start && caller->instruction != start - 2;
    if (!caller->stack_top || !begun || !callee->function || !is_direct(callee))
        return false;
    uint64_t tags = (uint64_t)walker->layout->reference_tags;
    if ((python_walker_field(walker, caller->stack_top, 8) & ~tags) == callee->function)
        return true;
    return walker->layout->minor < FIRST_MINOR_WITH_FUNCTION_FIRST &&
           python_walker_field(walker, caller->stack_top + 8, 8) == callee->function;
}

bool python_calls_are_evident(const struct python_walker *walker, const struct python_stack *stack)
{
    for (size_t i = 1; i < stack->count; i++)
        if (!is_calling(walker, &stack->frames[i], &stack->frames[i - 1]))
            return false;
    return !stack->count || !(stack->frames[0].flags & PYTHON_FRAME_IDLE);
}

size_t python_common_depth(const struct python_stack *one, const struct python_stack *other)
{
    size_t depth = 0;
    while (depth < MIN(one->count, other->count)) {
        const struct python_frame *frame = at_depth(one, depth);
        const struct python_frame *twin = at_depth(other, depth);
        if (frame->code != twin->code || (frame->flags | twin->flags) & PYTHON_FRAME_IDLE)
            break;
        depth++;
        if (frame->instruction != twin->instruction)
            break;
    }
    return depth;
}

/* The frame that `caller` is calling lies next to it, and points back to it. */
static bool find_callee(const struct python_walker *walker, const struct python_frame *caller,
                        struct python_frame *callee)
{
    if (!caller->stack_top || caller->flags & PYTHON_FRAME_GENERATOR)
        return false;
    for (uint64_t word = 1; word <= CALLEE_REACH; word++) {
        uint64_t address = caller->stack_top + word * 8;
        uint64_t previous =
            python_walker_field(walker, address + (uint64_t)walker->layout->frame_previous, 8);
        if (previous == caller->address)
            return python_read_frame(walker, address, callee, &previous) && callee->code &&
                   is_calling(walker, caller, callee);
    }
    return false;
}

static void extend_to_leaf(const struct python_walker *walker, struct python_stack *stack)
{
    struct python_frame callee;
    while (stack->count && stack->count < stack->capacity &&
           find_callee(walker, &stack->frames[0], &callee)) {
        memmove(stack->frames + 1, stack->frames, stack->count++ * sizeof callee);
        stack->frames[0] = callee;
    }
}

bool python_settle_stack(const struct python_walker *walker, struct python_stack *stack,
                         const struct python_stack *later)
{
    size_t depth = later ? python_common_depth(stack, later) : stack->count;
    /* With no evidence to find the leaf by, a prefix that agrees would favour short stacks. */
    if (walker->layout->frame_function < 0)
        return depth == stack->count && (!later || depth == later->count);
    for (depth = MAX(depth, 1); depth < stack->count; depth++) {
        const struct python_frame *callee = at_depth(stack, depth);
        if (is_calling(walker, at_depth(stack, depth - 1), callee))
            continue;
        if (!is_direct(callee))
            return false;
        /* The call had returned, and left its frames behind. */
        memmove(stack->frames, at_depth(stack, depth - 1), depth * sizeof *callee);
        stack->count = depth;
    }
    extend_to_leaf(walker, stack);
    return true;
}
