/*
 * Follows a thread's native frames through a copy of its stack. The unwinder is pure: rules come
 * through a callback, and it allocates nothing. It never guesses, so a stack is true as far as it
 * goes.
 */
#pragma once

#include "runtime/native/unwind_rule.h"

struct rule_request {
    uint64_t pc;
    bool is_interrupted;   /* Or else `pc` is a return address. */
    bool by_stack_pointer; /* The usual rule needs a register that we lack. */
};

struct rule_source {
    void *context;
    /* Valid until the next call of either; NULL if there is none. */
    const struct unwind_rule *(*find)(void *context, struct rule_request request);
    /* Whether a call ends there. Unless it is a guess, the end of a signal counts too. */
    bool (*can_return_to)(void *context, uint64_t pc, bool is_guess);
};

struct unwinder {
    uint64_t stack_address;
    const uint8_t *stack;
    size_t stack_length;
    struct rule_source rules;
};

/* Fails outside the copy. */
bool unwinder_load(const struct unwinder *unwinder, uint64_t address, uint64_t *value);

struct native_frame {
    uint64_t address; /* Within the instruction that it was running, or the call that it made. */
    uint64_t bottom,
        top; /* Its part of the stack; `top` is `bottom` where unwinding ended early. */
};

enum unwind_end {
    UNWIND_ROOT,
    UNWIND_NO_RULE,
    UNWIND_NO_REGISTER, /* The one that the frame is found through is not known. */
    UNWIND_LOST,        /* A register or a part of the stack that it needs was not copied. */
    UNWIND_NOT_RISING,  /* The stack is garbage, or goes on in another place. */
    UNWIND_TOO_DEEP,
};

struct unwinding {
    /* Of the next frame; after UNWIND_NO_RULE and UNWIND_NO_REGISTER, of the last. */
    struct registers registers;
    bool is_interrupted;
    struct native_frame *frames; /* Leaf first. */
    size_t count, room;
};

/* Adds frames for as long as it can. */
enum unwind_end unwind(const struct unwinder *unwinder, struct unwinding *unwinding);
