/* The job's interpreter, read by the thread that allocates: no GIL, and no hook on calls. */
#pragma once

#include "alloc/library.h"
#include "runtime/python/runtime.h"

struct python {
    atomic_bool is_found; /* The rest is set before it. */
    struct python_runtime runtime;
    uint32_t version;
    void *(*this_thread_state)(void);
    int (*is_finalizing)(void);
    uint64_t code_type;
};

#pragma GCC visibility push(hidden)

extern struct python python;

/* Whether a supported CPython is loaded. It need not have started. */
bool python_find(void);

INLINE bool python_is_finalizing(void)
{
    return python.is_found && python.is_finalizing();
}

INLINE bool python_is_free_threaded(void)
{
    return python.runtime.layout.free_threaded;
}

/* The calling thread's, or 0. */
INLINE uint64_t python_thread_state(void)
{
    return python.is_found ? (uint64_t)python.this_thread_state() : 0;
}

uint64_t python_interpreter_of(uint64_t state);

/* Under the lock: makes the ring's stack that of the state, which may be 0. */
bool python_stack_write(uint64_t state);

/* For a new ring. */
void python_stack_reset(void);

/* Finds what the next two need, which a hook of malloc may then call. */
void python_objects_prepare(void);

/* Puts hooks in front of the allocators of objects, and takes them away if no others are there. */
void python_objects_hook(void);
void python_objects_unhook(void);

#pragma GCC visibility pop
