/*
 * A stack is full of old return addresses, and some of them still lead to the root. So that is not
 * enough: there has to be a reason why the word is this frame's, and we know of two.
 */
#include "runtime/native/stack_scan.h"

#include "runtime/native/instruction.h"

enum {
    WORD = sizeof(uint64_t),
    SMALL_FRAME = 512,
    LARGE_FRAME = 64 * 1024,
    TRIAL_LIMIT = 32,
};

/*
 * A function that never returns, such as the first of a thread under musl, has no rule. If the
 * first return address above it is the outermost one, no frame can lie between.
 */
static bool find_outermost(const struct unwinder *unwinder, struct unwinding *unwinding)
{
    uint64_t bottom = unwinding->registers.values[REGISTER_SP];
    uint64_t word = 0;
    for (uint64_t at = bottom; at - bottom < SMALL_FRAME && unwinder_load(unwinder, at, &word);
         at += WORD) {
        word = registers_strip_signature(word);
        if (!unwinder->rules.can_return_to(unwinder->rules.context, word, true))
            continue;
        struct unwinding trial = *unwinding;
        trial.registers = (struct registers){word};
        registers_set(&trial.registers, REGISTER_SP, at + WORD);
        trial.frames[trial.count - 1].top = at + WORD;
        trial.is_interrupted = false;
        if (unwind(unwinder, &trial) != UNWIND_ROOT || trial.count != unwinding->count + 1)
            return false;
        *unwinding = trial;
        return true;
    }
    return false;
}

/* Where the call leads, through any stub; or 0 if that was in a register. */
static uint64_t callee_of(const struct memory *memory, uint64_t return_address)
{
    struct instruction call = instruction_call_before(memory, return_address);
    struct instruction first = instruction_decode(memory, call.target);
    if (first.flow == FLOW_ON && !first.effect_count) /* A landing pad. */
        first = instruction_decode(memory, first.next);
    uint64_t slot = first.flow == FLOW_STUB ? first.slot : call.slot;
    return slot ? memory_pointer(memory, slot) : call.target;
}

/*
 * The frame is found through a register that we lack, and its size varies. Its return address
 * follows a call of this very function. The rule then gives the registers that it has saved.
 */
static bool find_own_call(struct stack_scan scan, struct unwinding *unwinding)
{
    const struct unwinder *unwinder = scan.unwinder;
    struct rule_request request = {unwinding->registers.pc, unwinding->is_interrupted};
    const struct unwind_rule *found = unwinder->rules.find(unwinder->rules.context, request);
    if (!found || !scan.function || found->saved[found->return_register].kind != RULE_AT_OFFSET)
        return false;
    const struct unwind_rule rule = *found;
    uint64_t bottom = unwinding->registers.values[REGISTER_SP];
    uint64_t word = 0;
    int trials = 0;
    for (uint64_t at = bottom;
         at - bottom < LARGE_FRAME && trials < TRIAL_LIMIT && unwinder_load(unwinder, at, &word);
         at += WORD) {
        word = registers_strip_signature(word);
        if (!unwinder->rules.can_return_to(unwinder->rules.context, word, true))
            continue;
        trials++;
        uint64_t callee = callee_of(scan.memory, word);
        if (callee && callee != scan.function)
            continue;
        uint64_t top = at - (uint64_t)(int64_t)rule.saved[rule.return_register].value;
        struct unwinding trial = *unwinding;
        registers_set(&trial.registers, rule.frame.source,
                      top - (uint64_t)(int64_t)rule.frame.value);
        trial.count--;
        enum unwind_end end = unwind(unwinder, &trial);
        bool is_whole =
            end == UNWIND_ROOT || (end == UNWIND_NO_RULE && find_outermost(unwinder, &trial));
        if (is_whole && callee) {
            *unwinding = trial;
            return true;
        }
        /* This may be our call, and the next that names the function an outer one. */
        if (is_whole)
            return false;
    }
    return false;
}

bool stack_scan(struct stack_scan scan, enum unwind_end end, struct unwinding *unwinding)
{
    struct native_frame *last = &unwinding->frames[unwinding->count - 1];
    struct native_frame before = *last;
    if (end == UNWIND_NO_RULE ? find_outermost(scan.unwinder, unwinding)
                              : find_own_call(scan, unwinding))
        return true;
    *last = before;
    return false;
}
