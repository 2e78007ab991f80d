/* Unwind rules from a function's own instructions, where no table has one that we can use. */
#pragma once

#include "runtime/native/unwind_rule.h"
#include "target/memory.h"

/* Room to work in. */
struct code_search;

struct code_search *code_search_create(void);
void code_search_destroy(struct code_search *search);

/* The next instruction of a frame, and whether a call has yet to return there. */
struct code_place {
    const struct memory *code;
    uint64_t pc;
    bool follows_call;
};

/* Fails unless the code is seen to return, or to be the end of a signal or the start of a thread.
 */
bool code_rule_infer(struct code_search *search, struct code_place place, struct unwind_rule *rule);

/*
 * Makes a table's rule find the frame from the stack pointer, and not through another register.
 * Fails where the frame's size can vary.
 */
bool code_rule_rebase(struct code_search *search, struct code_place place,
                      struct function_extent function, struct unwind_rule *rule);
