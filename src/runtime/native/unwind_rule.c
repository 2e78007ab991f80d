#include "runtime/native/unwind_rule.h"

/* DW_CFA_*. The last three carry an operand in their low six bits. */
enum instruction {
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    FRAME = 0x0c,
    FRAME_REGISTER = 0x0d,
    FRAME_OFFSET = 0x0e,
    FRAME_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_SIGNED = 0x11,
    FRAME_SIGNED = 0x12,
    FRAME_OFFSET_SIGNED = 0x13,
    VALUE_OFFSET = 0x14,
    VALUE_OFFSET_SIGNED = 0x15,
    VALUE_EXPRESSION = 0x16,
    NEGATE_RETURN_SIGNING = 0x2d,
    ARGUMENTS_SIZE = 0x2e,
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    OPERAND_MASK = 0x3f,
};

enum {
    STATE_LIMIT = 8
};

/* Until the end, an expression stays among the instructions that it came from. */
struct cell {
    struct register_rule rule;
    const uint8_t *expression;
};

struct row {
    struct cell frame;
    struct cell saved[REGISTER_COUNT + 1]; /* The last takes the registers that we do not follow. */
};

struct machine {
    const struct unwind_program *program;
    uint64_t location;
    struct row row, initial;
    struct row remembered[STATE_LIMIT];
    size_t depth;
};

int64_t unwind_read_signed(struct reader *reader)
{
    size_t start = reader->position;
    uint64_t value = reader_varint(reader);
    size_t bits = 7 * (reader->position - start);
    if (bits && bits < 64 && value >> (bits - 1) & 1)
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

static int32_t factored(const struct machine *machine, struct reader *code, bool is_signed)
{
    uint64_t value = is_signed ? (uint64_t)unwind_read_signed(code) : reader_varint(code);
    return (int32_t)(value * (uint64_t)machine->program->data_factor);
}

static uint8_t next_register(struct reader *code)
{
    uint64_t number = reader_varint(code);
    return (uint8_t)MIN(number, REGISTER_COUNT);
}

static struct cell next_expression(struct reader *code, enum register_rule_kind kind)
{
    uint64_t length = reader_varint(code);
    code->failed |= length > UINT16_MAX;
    return (struct cell){{.kind = kind, .length = (uint16_t)length}, reader_bytes(code, length)};
}

static bool define_frame(struct machine *machine, uint8_t instruction, struct reader *code)
{
    struct cell *frame = &machine->row.frame;
    if (instruction == FRAME_EXPRESSION) {
        *frame = next_expression(code, RULE_EXPRESSION);
        return true;
    }
    if (instruction == FRAME || instruction == FRAME_SIGNED || instruction == FRAME_REGISTER) {
        frame->rule.kind = RULE_REGISTER;
        frame->rule.source = next_register(code);
    }
    if (instruction == FRAME || instruction == FRAME_OFFSET)
        frame->rule.value = (int32_t)reader_varint(code);
    else if (instruction != FRAME_REGISTER)
        frame->rule.value = factored(machine, code, true);
    return true;
}

static bool define_register(struct machine *machine, uint8_t instruction, uint8_t number,
                            struct reader *code)
{
    struct cell *cell = &machine->row.saved[number];
    bool is_signed = instruction == OFFSET_SIGNED || instruction == VALUE_OFFSET_SIGNED;
    switch (instruction) {
    case OFFSET_EXTENDED:
    case OFFSET_SIGNED:
        cell->rule =
            (struct register_rule){RULE_AT_OFFSET, .value = factored(machine, code, is_signed)};
        return true;
    case VALUE_OFFSET:
    case VALUE_OFFSET_SIGNED:
        cell->rule =
            (struct register_rule){RULE_OFFSET, .value = factored(machine, code, is_signed)};
        return true;
    case RESTORE_EXTENDED:
        *cell = machine->initial.saved[number];
        return true;
    case UNDEFINED:
    case SAME_VALUE:
        cell->rule = (struct register_rule){instruction == UNDEFINED ? RULE_UNDEFINED : RULE_SAME};
        return true;
    case REGISTER:
        cell->rule = (struct register_rule){RULE_REGISTER, next_register(code)};
        return true;
    case EXPRESSION:
    case VALUE_EXPRESSION:
        *cell =
            next_expression(code, instruction == EXPRESSION ? RULE_AT_EXPRESSION : RULE_EXPRESSION);
        return true;
    default:
        return false;
    }
}

static bool advance(struct machine *machine, uint64_t distance)
{
    machine->location += distance * machine->program->code_factor;
    return true;
}

static bool step(struct machine *machine, struct reader *code)
{
    uint8_t instruction = reader_u8(code);
    uint8_t operand = instruction & OPERAND_MASK;
    switch (instruction > OPERAND_MASK ? instruction - operand : instruction) {
    case ADVANCE:
        return advance(machine, operand);
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4: {
        struct reader field = reader_slice(code, (size_t)1 << (instruction - ADVANCE_1));
        return advance(machine, reader_field(&field, 0, field.length));
    }
    case OFFSET:
        return define_register(machine, OFFSET_EXTENDED, MIN(operand, REGISTER_COUNT), code);
    case RESTORE:
        return define_register(machine, RESTORE_EXTENDED, MIN(operand, REGISTER_COUNT), code);
    case REMEMBER_STATE:
        if (machine->depth == STATE_LIMIT)
            return false;
        machine->remembered[machine->depth++] = machine->row;
        return true;
    case RESTORE_STATE:
        if (!machine->depth)
            return false;
        machine->row = machine->remembered[--machine->depth];
        return true;
    case FRAME:
    case FRAME_SIGNED:
    case FRAME_REGISTER:
    case FRAME_OFFSET:
    case FRAME_OFFSET_SIGNED:
    case FRAME_EXPRESSION:
        return define_frame(machine, instruction, code);
    case ARGUMENTS_SIZE:
        reader_varint(code);
        return true;
    case NOP:
    case NEGATE_RETURN_SIGNING:
        return true;
    default:
        return define_register(machine, instruction, next_register(code), code);
    }
}

static bool run(struct machine *machine, struct reader code, uint64_t address)
{
    while (reader_remaining(&code) && machine->location <= address)
        if (!step(machine, &code))
            return false;
    return !code.failed;
}

/* A register whose expression has no room counts as lost, which costs only the frames that need it.
 */
static struct register_rule settle(struct unwind_rule *rule, struct cell cell)
{
    if (cell.rule.kind != RULE_EXPRESSION && cell.rule.kind != RULE_AT_EXPRESSION)
        return cell.rule;
    if (cell.rule.length > UNWIND_EXPRESSION_LIMIT - rule->expression_length)
        return (struct register_rule){RULE_REGISTER, REGISTER_COUNT};
    memcpy(rule->expressions + rule->expression_length, cell.expression, cell.rule.length);
    cell.rule.value = rule->expression_length;
    rule->expression_length += cell.rule.length;
    return cell.rule;
}

bool unwind_rule_build(struct unwind_rule *rule, struct unwind_program program, uint64_t address)
{
    struct machine machine;
    machine.program = &program;
    machine.location = program.start;
    machine.row = machine.initial = (struct row){0};
    machine.depth = 0;
    if (program.return_register >= REGISTER_COUNT || !run(&machine, program.common, address))
        return false;
    machine.initial = machine.row;
    if (!run(&machine, program.own, address))
        return false;

    rule->return_register = (uint8_t)program.return_register;
    rule->is_signal_frame = program.is_signal_frame;
    rule->is_inferred = false;
    rule->expression_length = 0;
    rule->frame = settle(rule, machine.row.frame);
    for (size_t number = REGISTER_COUNT; number-- > 0;)
        rule->saved[number] = settle(rule, machine.row.saved[number]);
    return rule->frame.kind != RULE_SAME;
}
