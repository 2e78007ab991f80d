#include "runtime/native/instruction.h"

#if defined(__aarch64__)

enum {
    SIZE = 4,
    SCRATCH = 16, /* With the next one: the linker's, for stubs. */
    LINK = 30,
    SIGNAL_REGISTERS = 312,
};

#define SVC 0xd4000001U
#define MOVE_TO_X8(value) (0xd2800008U | (value) << 5)
#define AT(number) [number] = (SIGNAL_REGISTERS + 8 * (number))

const struct calling_convention calling_convention = {
    .preserved = 0x7ffU << 19 | 1U << REGISTER_SP,
    .return_register = LINK,
    /* The program counter has no number, so it takes that of a register that no caller needs. */
    // clang-format off
    .signal_offsets = {[SCRATCH] = SIGNAL_REGISTERS + 8 * 32, AT(19), AT(20), AT(21), AT(22), AT(23),
                       AT(24), AT(25), AT(26), AT(27), AT(28), AT(29), AT(30), AT(31)},
    // clang-format on
    .signal_pc_register = SCRATCH,
};

static uint8_t register_at(uint32_t word, unsigned first)
{
    return word >> first & 31;
}

static int32_t signed_at(uint32_t word, unsigned first, unsigned width)
{
    return (int32_t)(word << (32 - first - width)) >> (32 - width);
}

static void add(struct instruction *instruction, struct effect effect)
{
    instruction->effects[instruction->effect_count++] = effect;
}

static void decode_flow(uint32_t word, struct instruction *instruction)
{
    int64_t distance = 0;
    if ((word & 0x7c000000) == 0x14000000) {
        instruction->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        distance = signed_at(word, 0, 26);
    } else if ((word & 0x7e000000) == 0x34000000 || word >> 24 == 0x54) {
        instruction->flow = FLOW_BRANCH;
        distance = signed_at(word, 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) {
        instruction->flow = FLOW_BRANCH;
        distance = signed_at(word, 5, 14);
    }
    if (instruction->flow != FLOW_ON) {
        instruction->target = instruction->next + (uint64_t)((distance - 1) * SIZE);
    } else if ((word & 0xfe000000) == 0xd6000000) {
        unsigned operation = word >> 21 & 7;
        bool returns = operation == 2 && register_at(word, 5) >= LINK;
        instruction->flow = returns                                       ? FLOW_RETURN
                            : operation == 1                              ? FLOW_CALL
                            : operation                                   ? FLOW_STOP
                            : (register_at(word, 5) | 1) == (SCRATCH | 1) ? FLOW_STUB
                                                                          : FLOW_COMPUTED;
    } else if (word >> 24 == 0xd4 && word != SVC) {
        instruction->flow = FLOW_STOP;
    }
}

/* Among the registers that are loaded or stored, 31 is zero. */
static void add_transfer(struct instruction *instruction, struct effect effect, bool is_whole)
{
    if (effect.number == REGISTER_SP || (!is_whole && effect.kind == EFFECT_STORE))
        return;
    if (!is_whole)
        effect.kind = EFFECT_SPOIL;
    add(instruction, effect);
}

static void decode_transfer(uint32_t word, struct instruction *instruction)
{
    bool is_pair = (word & 0x3a000000) == 0x28000000;
    bool is_vector = word >> 26 & 1;
    unsigned size = word >> 30;
    unsigned indexing = 0; /* 1 after, 3 before. */
    int32_t offset = 0;
    if (is_pair) {
        indexing = word >> 23 & 3;
        offset = signed_at(word, 15, 7) * (4 << (is_vector ? size : size >> 1));
    } else if ((word & 0x3b000000) == 0x39000000) {
        offset = (int32_t)((word >> 10 & 0xfff) << size);
    } else if ((word & 0x3b200000) == 0x38000000) {
        indexing = word >> 10 & 3;
        offset = signed_at(word, 12, 9);
    } else {
        /* A list of vectors may move its base too. */
        if ((word & 0xbe800000) == 0x0c800000)
            add(instruction, (struct effect){EFFECT_SPOIL, register_at(word, 5)});
        return;
    }
    unsigned operation = word >> 22 & (is_pair ? 1 : 3);
    bool is_prefetch = size == 3 && operation == 2;
    struct effect effect = {operation ? EFFECT_LOAD : EFFECT_STORE, register_at(word, 0),
                            register_at(word, 5), indexing == 1 ? 0 : offset};
    if (!is_vector && !is_prefetch) {
        struct effect second = {effect.kind, register_at(word, 10), effect.base, effect.offset + 8};
        bool is_whole = size == (is_pair ? 2 : 3);
        bool replaces_base = effect.number == effect.base;
        if (is_pair && replaces_base)
            add_transfer(instruction, second, is_whole);
        add_transfer(instruction, effect, is_whole);
        if (is_pair && !replaces_base)
            add_transfer(instruction, second, is_whole);
    }
    if (indexing & 1)
        add(instruction, (struct effect){EFFECT_SET, effect.base, effect.base, offset});
}

static void decode_arithmetic(uint32_t word, struct instruction *instruction)
{
    uint8_t result = register_at(word, 0);
    bool sets_flags = word >> 29 & 1;
    if ((word & 0xbf800000) == 0x91000000) {
        int32_t amount = (int32_t)((word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0));
        add(instruction, (struct effect){EFFECT_SET, result, register_at(word, 5),
                                         word >> 30 & 1 ? -amount : amount});
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && result != REGISTER_SP &&
               register_at(word, 16) != REGISTER_SP) {
        add(instruction, (struct effect){EFFECT_SET, result, register_at(word, 16)});
    } else {
        /* Only in these does 31 mean the stack pointer. */
        bool is_extended_sum = (word & 0x1fe00000) == 0x0b200000 && !sets_flags;
        bool is_mask = (word & 0x1f800000) == 0x12000000 && (word >> 29 & 3) != 3;
        bool compares = (word & 0x1fe00000) == 0x1a400000;
        if (!compares && (result != REGISTER_SP || is_extended_sum || is_mask))
            add(instruction, (struct effect){EFFECT_SPOIL, result});
    }
}

struct instruction instruction_decode(const struct memory *code, uint64_t address)
{
    uint32_t word = (uint32_t)memory_field(code, address, SIZE);
    struct instruction instruction = {word >> 16 ? FLOW_ON : FLOW_STOP, address + SIZE};
    if ((word & 0x1c000000) == 0x14000000)
        decode_flow(word, &instruction);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_transfer(word, &instruction);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        decode_arithmetic(word, &instruction);
    else if ((word & 0xffa0f81f) == 0x0420501f) /* By the length of a scalable vector. */
        add(&instruction, (struct effect){EFFECT_SPOIL, REGISTER_SP});
    return instruction;
}

struct instruction instruction_call_before(const struct memory *code, uint64_t address)
{
    return address % SIZE ? (struct instruction){FLOW_STOP}
                          : instruction_decode(code, address - SIZE);
}

static bool makes_system_call(const struct memory *code, uint64_t address, uint32_t number)
{
    return memory_field(code, address, 2 * (size_t)SIZE) ==
           ((uint64_t)SVC << 32 | MOVE_TO_X8(number));
}

bool instruction_is_outermost(const struct memory *code, uint64_t address)
{
    const uint32_t exit_thread = 93;
    return makes_system_call(code, address, exit_thread);
}

bool instruction_ends_signal(const struct memory *code, uint64_t address)
{
    const uint32_t sigreturn = 139;
    return makes_system_call(code, address, sigreturn) ||
           makes_system_call(code, address - SIZE, sigreturn);
}

#endif
