/*
 * Makes one stack of a thread's native and Python frames.
 *
 * Each run of Python frames was entered from C, and has an anchor: something of the interpreter's
 * that lies in the C frame of the evaluator that runs it. So they are placed by stack address,
 * which needs no symbols. Before 3.10 there is no such thing, and the evaluator is known by its
 * name.
 */
#pragma once

#include "runtime/native/native_stack.h"
#include "runtime/python/naming.h"

#define MARKER_PYTHON_MISSING "<Python frames missing>"

struct join {
    struct native_context *context;
    struct address_space *space;
    struct native_stack native;
    const struct python_runtime *runtime; /* NULL if the process has no Python. */
    bool shows_plumbing;                  /* The interpreter's own frames around each call. */
};

/* How far up the thread's stack is worth copying, or 0 if these frames do not tell. */
uint64_t native_stack_top(const struct native_stack *stack);

/* As python_name_stack, with no memo. `python` may be empty, and gets any anchors that it lacks. */
stack_id join_stacks(const struct join *join, struct python_naming_request *request,
                     struct python_stack *python);
