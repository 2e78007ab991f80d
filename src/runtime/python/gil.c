/*
 * The GIL is four words and then two pairs of a condition variable and a mutex. glibc sleeps on a
 * word inside one of those. musl does for a mutex, but for a condition it sleeps on a word in a
 * node on its own stack, which is in the condition's list of waiters.
 */
#include "runtime/python/gil.h"

enum {
    GIL_HOLDER = 8,
    GIL_CONDITION = 32,
    GIL_ENABLED_SIZE = 8,    /* A free-threaded build has one more field in front. */
    GIL_PAIR_SIZE = 48 + 40, /* At the least. Every word that is slept on lies within two. */

    MUSL_FIRST_WAITER = 8,
    MUSL_NEXT_WAITER = 8,
    MUSL_WAITER_FUTEX = 20,
    MUSL_WAITER_REACH = 1024, /* From the stack pointer. */
    WAITER_LIMIT = 256,
};

static bool lists_waiter(const struct memory *memory, uint64_t condition, uint64_t waiter)
{
    uint64_t node = memory_pointer(memory, condition + MUSL_FIRST_WAITER);
    for (int i = 0; node && node != waiter && i < WAITER_LIMIT; i++)
        node = memory_pointer(memory, node + MUSL_NEXT_WAITER);
    return node == waiter;
}

static bool belongs_to(const struct python_runtime *runtime, uint64_t gil, uint64_t futex,
                       uint64_t stack_pointer)
{
    uint64_t condition =
        gil + GIL_CONDITION + (runtime->layout.free_threaded ? GIL_ENABLED_SIZE : 0);
    if (futex - condition < 2 * (uint64_t)GIL_PAIR_SIZE)
        return true;
    uint64_t waiter = futex - MUSL_WAITER_FUTEX;
    return futex - stack_pointer < MUSL_WAITER_REACH &&
           (lists_waiter(runtime->memory, condition, waiter) ||
            lists_waiter(runtime->memory, condition + GIL_PAIR_SIZE, waiter));
}

bool python_futex_is_gil(const struct python_runtime *runtime, const struct python_threads *states,
                         uint64_t futex, uint64_t stack_pointer)
{
    const struct python_layout *layout = &runtime->layout;
    if (layout->interpreter_gil < 0)
        return belongs_to(runtime,
                          runtime->address + (uint64_t)layout->runtime_gil_holder - GIL_HOLDER,
                          futex, stack_pointer);
    VECTOR_EACH (interpreter, &states->interpreters)
        if (belongs_to(runtime, interpreter->address + (uint64_t)layout->interpreter_gil, futex,
                       stack_pointer))
            return true;
    return false;
}
