/* Finds a frame's caller among the words on the stack, where no rule says which it is. */
#pragma once

#include "runtime/native/unwinder.h"
#include "target/memory.h"

struct stack_scan {
    const struct unwinder *unwinder;
    const struct memory *memory;
    uint64_t function; /* Where the last frame's begins, or 0. */
};

/*
 * For where unwinding has ended with UNWIND_NO_RULE or UNWIND_NO_REGISTER. Adds frames only if they
 * reach the root, and returns whether it did.
 */
bool stack_scan(struct stack_scan scan, enum unwind_end end, struct unwinding *unwinding);
