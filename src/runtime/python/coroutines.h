/* The chain of coroutines and generators that hangs from a suspended one. From 3.11. */
#pragma once

#include "runtime/python/objects.h"
#include "runtime/python/trail.h"
#include "runtime/python/walker.h"

enum python_coroutine_state {
    PYTHON_COROUTINE_NEW,
    PYTHON_COROUTINE_SUSPENDED,
    PYTHON_COROUTINE_RUNNING, /* Only its own frame is given: the rest are on a thread's stack. */
    PYTHON_COROUTINE_FINISHED,
    PYTHON_COROUTINE_FOREIGN, /* It has no Python frame, as one compiled by Cython. */
    PYTHON_COROUTINE_BROKEN,  /* The chain was changing. */
};

/* Fills in `stack`, whose frames it allocates and grows. Free them. */
enum python_coroutine_state python_coroutine_walk(const struct python_objects *objects,
                                                  uint64_t coroutine, struct trail *trail,
                                                  struct python_stack *stack);
