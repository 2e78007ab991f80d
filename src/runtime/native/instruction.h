/*
 * As much of a machine instruction as unwinding needs: where it leads, and how it moves whole
 * general registers. Each architecture has a file of its own. Registers go by their DWARF numbers.
 */
#pragma once

#include "runtime/native/registers.h"
#include "target/memory.h"

enum flow {
    FLOW_ON,
    FLOW_BRANCH, /* To `target`, or on. */
    FLOW_JUMP,
    FLOW_COMPUTED, /* A switch, or a tail call through a register. */
    FLOW_STUB,     /* A jump to another function, through the global offset table. */
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_STOP, /* It traps, or is nothing that we know. */
};

struct effect {
    enum {
        EFFECT_SPOIL, /* The register gets a value that we do not follow. */
        EFFECT_SET,   /* It gets `base` plus `offset`. */
        EFFECT_LOAD,  /* It gets what is stored there. */
        EFFECT_STORE,
    } kind;
    uint8_t number, base;
    int32_t offset;
};

struct instruction {
    enum flow flow;
    uint64_t next;   /* Or 0, if we do not know its length. */
    uint64_t target; /* Or 0, if it is not in the instruction. */
    uint64_t slot;   /* Where the target is stored, if that is in the instruction. */
    size_t effect_count;
    struct effect effects[3]; /* In order. */
};

struct instruction instruction_decode(const struct memory *code, uint64_t address);

/* The call that ends at `address`. If there is none, the flow is another. */
struct instruction instruction_call_before(const struct memory *code, uint64_t address);

/* Whether this is the return address of the call with which a thread begins. */
bool instruction_is_outermost(const struct memory *code, uint64_t address);

/* Whether the code here returns from a signal handler. */
bool instruction_ends_signal(const struct memory *code, uint64_t address);

struct calling_convention {
    uint32_t preserved; /* The registers that a call leaves as they were, with the stack pointer. */
    uint8_t return_register; /* In a rule. */
    bool pushes_return;

    /* Where a signal's frame has the registers, from its stack pointer; 0 for one that it lacks. */
    uint16_t signal_offsets[REGISTER_COUNT];
    uint8_t signal_pc_register;
};

extern const struct calling_convention calling_convention;
