/*
 * Follows a thread's native frames through a copy of its stack. The unwinder is pure: rules come
 * through a callback, and it allocates nothing. It never guesses, so a stack is true as far as it
 * goes.
 */
#pragma once

#include "runtime/native/unwind_rule.h"

struct unwinder {
    uint64_t stack_address;
    const uint8_t *stack;
    size_t stack_length;
    void *context;
    /* Valid until the next call; NULL if there is none. */
    const struct unwind_rule *(*find_rule)(void *context, uint64_t address);
};

struct native_frame {
    uint64_t address; /* Within the instruction that it was running, or the call that it made. */
    uint64_t bottom,
        top; /* Its part of the stack; `top` is `bottom` where unwinding ended early. */
};

enum unwind_end {
    UNWIND_ROOT,
    UNWIND_NO_RULE,
    UNWIND_LOST,       /* A register or a part of the stack that it needs was not copied. */
    UNWIND_NOT_RISING, /* The stack is garbage, or goes on in another place. */
    UNWIND_TOO_DEEP,
};

/* Leaf first. `*count` is the room in `frames` before, and the frames found after. */
enum unwind_end unwind(const struct unwinder *unwinder, struct registers registers,
                       struct native_frame *frames, size_t *count);
