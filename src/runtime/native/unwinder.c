#include "runtime/native/unwinder.h"

/* DW_OP_*: those that compilers and linkers put into call-frame information. */
enum operation {
    DEREFERENCE = 0x06,
    CONSTANT_1 = 0x08, /* Up to 0x0f: unsigned, then signed, for 1, 2, 4 and 8 bytes. */
    CONSTANT_UNSIGNED = 0x10,
    CONSTANT_SIGNED = 0x11,
    DROP = 0x13,
    AND = 0x1a,
    MINUS = 0x1c,
    MULTIPLY = 0x1e,
    PLUS = 0x22,
    PLUS_CONSTANT = 0x23,
    SHIFT_LEFT = 0x24,
    AT_LEAST = 0x2a,
    LITERAL = 0x30,         /* And the 31 after it. */
    REGISTER_OFFSET = 0x70, /* Likewise. */
    FAMILY_SIZE = 32,
};

enum {
    VALUE_LIMIT = 8
};

struct evaluation {
    const struct unwinder *unwinder;
    const struct registers *registers;
    struct reader code;
    uint64_t values[VALUE_LIMIT];
    size_t count;
};

bool unwinder_load(const struct unwinder *unwinder, uint64_t address, uint64_t *value)
{
    /* Not through a reader: this is most of a warm unwinding. */
    uint64_t offset = address - unwinder->stack_address;
    if (offset >= unwinder->stack_length || unwinder->stack_length - offset < sizeof *value)
        return false;
    memcpy(value, unwinder->stack + offset, sizeof *value);
    return true;
}

static bool next_operand(struct evaluation *evaluation, uint8_t operation, uint64_t *value)
{
    struct reader *code = &evaluation->code;
    if (operation >= LITERAL && operation < LITERAL + FAMILY_SIZE) {
        *value = operation - LITERAL;
    } else if (operation >= REGISTER_OFFSET && operation < REGISTER_OFFSET + FAMILY_SIZE) {
        code->failed |= !registers_get(evaluation->registers, operation - REGISTER_OFFSET, value);
        *value += (uint64_t)unwind_read_signed(code);
    } else if (operation >= CONSTANT_1 && operation < CONSTANT_UNSIGNED) {
        size_t size = (size_t)1 << (operation - CONSTANT_1) / 2;
        struct reader field = reader_slice(code, size);
        *value = reader_field(&field, 0, size);
        if (operation & 1 && size < sizeof *value && *value >> (8 * size - 1))
            *value |= UINT64_MAX << 8 * size;
    } else if (operation == CONSTANT_UNSIGNED || operation == CONSTANT_SIGNED) {
        *value =
            operation == CONSTANT_SIGNED ? (uint64_t)unwind_read_signed(code) : reader_varint(code);
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
    if (operation == AND)
        *left &= right;
    else if (operation == MINUS)
        *left -= right;
    else if (operation == MULTIPLY)
        *left *= right;
    else if (operation == PLUS)
        *left += right;
    else if (operation == SHIFT_LEFT && right < 64)
        *left <<= right;
    else if (operation == AT_LEAST)
        *left = (int64_t)*left >= (int64_t)right;
    else
        return false;
    return true;
}

static bool operate(struct evaluation *evaluation)
{
    uint8_t operation = reader_u8(&evaluation->code);
    uint64_t value = 0;
    if (next_operand(evaluation, operation, &value)) {
        if (evaluation->count == VALUE_LIMIT)
            return false;
        evaluation->values[evaluation->count++] = value;
        return true;
    }
    if (!evaluation->count)
        return false;
    uint64_t *top = &evaluation->values[evaluation->count - 1];
    if (operation == DEREFERENCE)
        return unwinder_load(evaluation->unwinder, *top, top);
    if (operation == PLUS_CONSTANT)
        return combine(PLUS, top, reader_varint(&evaluation->code));
    evaluation->count--;
    return operation == DROP || (evaluation->count && combine(operation, top - 1, *top));
}

/* `top` is the frame's address, where that is known already. */
static bool recover(const struct unwinder *unwinder, const struct unwind_rule *rule,
                    struct register_rule way, const struct registers *registers, uint64_t top,
                    uint64_t *value)
{
    uint64_t offset = (uint64_t)(int64_t)way.value;
    if (way.kind == RULE_AT_OFFSET)
        return unwinder_load(unwinder, top + offset, value);
    if (way.kind == RULE_OFFSET || way.kind == RULE_REGISTER) {
        if (way.kind == RULE_REGISTER && !registers_get(registers, way.source, &top))
            return false;
        *value = top + offset;
        return true;
    }
    if (way.kind != RULE_EXPRESSION && way.kind != RULE_AT_EXPRESSION)
        return false;
    struct evaluation evaluation = {
        unwinder, registers, reader_over(rule->expressions + way.value, way.length), {top}, 1};
    while (reader_remaining(&evaluation.code))
        if (!operate(&evaluation))
            return false;
    if (evaluation.code.failed || !evaluation.count)
        return false;
    *value = evaluation.values[evaluation.count - 1];
    return way.kind == RULE_EXPRESSION || unwinder_load(unwinder, *value, value);
}

static bool step_out(const struct unwinder *unwinder, const struct unwind_rule *rule,
                     struct registers *registers)
{
#if defined(__x86_64__)
    /* The rule of a PLT entry depends on how far it has got. */
    registers_set(registers, REGISTER_COUNT - 1, registers->pc);
#endif
    uint64_t top = 0;
    if (!recover(unwinder, rule, rule->frame, registers, 0, &top))
        return false;
    struct registers caller = *registers;
    registers_set(&caller, REGISTER_SP, top);
    for (size_t number = 0; number < REGISTER_COUNT; number++) {
        uint64_t value = 0;
        if (rule->saved[number].kind == RULE_SAME)
            continue;
        if (recover(unwinder, rule, rule->saved[number], registers, top, &value))
            registers_set(&caller, number, value);
        else
            caller.known &= ~(1U << number);
    }
    if (!registers_get(&caller, rule->return_register, &caller.pc))
        return false;
    caller.pc = registers_strip_signature(caller.pc);
    *registers = caller;
    return caller.known >> REGISTER_SP & 1;
}

enum unwind_end unwind(const struct unwinder *unwinder, struct unwinding *unwinding)
{
    const struct rule_source *rules = &unwinder->rules;
    struct registers *registers = &unwinding->registers;
    while (unwinding->count < unwinding->room) {
        bool interrupted = unwinding->is_interrupted;
        uint64_t bottom = registers->values[REGISTER_SP];
        struct native_frame *frame = &unwinding->frames[unwinding->count++];
        /* A return address is past the call, and may be in the next function. */
        *frame = (struct native_frame){registers->pc - !interrupted, bottom, bottom};
        struct rule_request request = {registers->pc, interrupted};
        const struct unwind_rule *rule = rules->find(rules->context, request);
        if (!rule)
            return UNWIND_NO_RULE;
        if (rule->saved[rule->return_register].kind == RULE_UNDEFINED)
            return UNWIND_ROOT;
        request.by_stack_pointer = rule->frame.kind == RULE_REGISTER &&
                                   rule->frame.source < REGISTER_COUNT &&
                                   !(registers->known >> rule->frame.source & 1);
        rule = request.by_stack_pointer ? rules->find(rules->context, request) : rule;
        if (!rule)
            return UNWIND_NO_REGISTER;
        if (!step_out(unwinder, rule, registers))
            return UNWIND_LOST;
        unwinding->is_interrupted = rule->is_signal_frame;
        /* Nothing has called the code that returns from a signal handler. */
        frame->address += rule->is_signal_frame && !interrupted;
        uint64_t top = registers->values[REGISTER_SP];
        if (top < bottom || (top == bottom && !interrupted))
            return UNWIND_NOT_RISING;
        if (rule->is_inferred && !rules->can_return_to(rules->context, registers->pc, false))
            return UNWIND_LOST;
        frame->top = top;
        if (!registers->pc)
            return UNWIND_ROOT;
    }
    return UNWIND_TOO_DEEP;
}
