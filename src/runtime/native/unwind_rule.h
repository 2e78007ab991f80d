/* How to get from the registers at one instruction to those of the caller, as DWARF describes it.
 */
#pragma once

#include "base/reader.h"
#include "runtime/native/registers.h"

enum register_rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET,     /* Saved at the frame's address plus `value`. */
    RULE_OFFSET,        /* It is that sum. */
    RULE_REGISTER,      /* It is the register `source` plus `value`. */
    RULE_AT_EXPRESSION, /* Saved where the expression says. */
    RULE_EXPRESSION,
};

struct register_rule {
    uint8_t kind;
    uint8_t source;
    uint16_t length; /* Of an expression, which begins at `value` in the rule's bytes. */
    int32_t value;
};

enum {
    UNWIND_EXPRESSION_LIMIT = 112 /* Bytes. A signal's frame has an expression for each register. */
};

struct unwind_rule {
    struct register_rule frame; /* Its canonical address: the caller's stack pointer. */
    struct register_rule saved[REGISTER_COUNT];
    uint8_t return_register;
    bool is_signal_frame; /* Its caller was interrupted, and has made no call. */
    bool is_inferred;     /* From the code, so the return address is checked. */
    uint8_t expression_length;
    uint8_t expressions[UNWIND_EXPRESSION_LIMIT];
};

struct function_extent {
    uint64_t start, end;
};

/* What a function's entry in .eh_frame and the common entry behind it say. */
struct unwind_program {
    struct reader common, own; /* Call-frame instructions. */
    uint64_t start;
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_register;
    bool is_signal_frame;
};

/* Runs the instructions up to `address`. Fails on any that we do not know, or that is damaged. */
bool unwind_rule_build(struct unwind_rule *rule, struct unwind_program program, uint64_t address);

/* DWARF's signed LEB128. */
int64_t unwind_read_signed(struct reader *reader);
