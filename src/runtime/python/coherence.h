/*
 * Tells whether frames that were copied from a running thread ever stood together.
 *
 * Such a copy spans microseconds, in which a thread can leave one chain of calls and enter another
 * at the same addresses. Asking that two copies agree is sound but biased, since short calls seldom
 * last for both. So, from 3.11, each call is checked against what the caller's own frame says: the
 * function that it is calling stays just above the saved top of its value stack. The same evidence
 * finds the true leaf, as the thread's pointer to it was copied at another instant than the frames.
 * Calls that leave no such evidence (through C, into generators, and all before 3.11) must agree.
 */
#pragma once

#include "runtime/python/walker.h"

/* Whether every call is borne out by its caller, so that no second copy is needed. */
bool python_calls_are_evident(const struct python_walker *walker, const struct python_stack *stack);

/*
 * Moves the leaf to where the frames say that it was, or fails if the stack cannot be trusted.
 * `later` is a walk of a second copy, or NULL if the calls are evident.
 */
bool python_settle_stack(const struct python_walker *walker, struct python_stack *stack,
                         const struct python_stack *later);

/* How many of the outermost frames are the same calls in both. */
size_t python_common_depth(const struct python_stack *one, const struct python_stack *other);
