/*
 * The decoders that Debian can link statically are large, and lack much of AVX-512, in which the
 * kernels of BLAS are written. Only lengths are needed of those instructions, and the encoding
 * gives them.
 */
#include "base/reader.h"
#include "runtime/native/instruction.h"

#if defined(__x86_64__)

enum {
    LONGEST = 15,
    RBP = 6,
    RETURN_ADDRESS = 16,
    NO_BASE = 0xff,
    TWO_BYTES = 0x100, /* Added to an opcode that follows 0F. */
    VECTOR_OPCODE = 0x200,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

const struct calling_convention calling_convention = {
    .preserved = 1U << 3 | 1U << RBP | 1U << REGISTER_SP | 0xfU << 12,
    .return_register = RETURN_ADDRESS,
    .pushes_return = true,
    .signal_offsets = {144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168},
    .signal_pc_register = RETURN_ADDRESS,
};

/*
 * What follows each opcode. `.` nothing; `m` a ModRM byte; an immediate of 8 bits `b`, 32
 * `d`, 16 or 32 `z`, or up to 64 `v`; `B` and `Z` a ModRM byte and then `b` or `z`; `g` and `G` the
 * same, for `test` only; `o` an address. `p` is a prefix and `x` is unknown.
 */
// clang-format off
static const char operands[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBx.xxBZx.xx.xxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "pxpp..gG......mm"

    "mmmmx.xxxxx.xm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x.xxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "xx.mBmxxxxxmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
// clang-format on

struct fields {
    unsigned opcode;
    uint8_t rex;
    bool is_short, has_odd_address;
    uint8_t extension;     /* ModRM's middle field. */
    uint8_t reg, rm, base; /* `rm` if is_register, else perhaps `base`. */
    bool is_register, is_relative;
    int64_t displacement, immediate;
};

static uint8_t register_number(unsigned low_bits, bool is_high)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return is_high ? (uint8_t)(8 + (low_bits & 7)) : numbers[low_bits & 7];
}

static int64_t next_signed(struct reader *bytes, size_t size)
{
    struct reader field = reader_slice(bytes, size);
    unsigned unused = 64 - 8 * (unsigned)size;
    return size ? (int64_t)(reader_field(&field, 0, size) << unused) >> unused : 0;
}

static void read_modrm(struct reader *bytes, struct fields *fields)
{
    uint8_t modrm = reader_u8(bytes);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    fields->extension = modrm >> 3 & 7;
    fields->reg = register_number(fields->extension, fields->rex & REX_R);
    fields->rm = register_number(base, fields->rex & REX_B);
    fields->is_register = mode == 3;
    if (fields->is_register)
        return;
    fields->is_relative = mode == 0 && base == 5;
    if (base == 4) {
        uint8_t sib = reader_u8(bytes);
        fields->has_odd_address |= (sib >> 3 & 7) != 4 || fields->rex & REX_X;
        base = sib & 7;
    }
    bool lacks_base = mode == 0 && base == 5;
    if (!lacks_base && !fields->has_odd_address)
        fields->base = register_number(base, fields->rex & REX_B);
    fields->displacement = next_signed(bytes, mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0);
}

/* Returns the letter for its operands. */
static char read_opcode(struct reader *bytes, struct fields *fields)
{
    uint8_t byte = reader_u8(bytes);
    for (; operands[byte] == 'p'; byte = reader_u8(bytes)) {
        fields->rex = byte >> 4 == 4 ? byte : 0;
        fields->is_short |= byte == 0x66;
        fields->has_odd_address |= byte == 0x64 || byte == 0x65 || byte == 0x67;
    }
    fields->opcode = byte;
    unsigned map = 1;
    if (byte == 0x0f) {
        byte = reader_u8(bytes);
        fields->opcode = TWO_BYTES + byte;
        if (byte != 0x38 && byte != 0x3a)
            return operands[fields->opcode];
        map = byte == 0x38 ? 2 : 3;
    } else if (byte == 0xc4 || byte == 0x62) { /* VEX, and EVEX. */
        map = reader_u8(bytes) & 7;
        reader_bytes(bytes, byte == 0x62 ? 2 : 1);
    } else if (byte == 0xc5) {
        reader_u8(bytes);
    } else {
        return operands[byte];
    }
    fields->opcode = VECTOR_OPCODE;
    byte = reader_u8(bytes);
    if (map == 3 || (map == 1 && operands[TWO_BYTES + byte] == 'B'))
        return 'B';
    return map == 1 && byte == 0x77 ? '.' : 'm'; /* vzeroupper */
}

static bool read_fields(struct reader *bytes, struct fields *fields)
{
    char form = read_opcode(bytes, fields);
    if (strchr("mBZgG", form))
        read_modrm(bytes, fields);
    size_t word = fields->is_short && !(fields->rex & REX_W) ? 2 : 4;
    bool is_test = fields->extension < 2;
    size_t size = 0;
    if (form == 'b' || form == 'B' || (form == 'g' && is_test))
        size = 1;
    else if (form == 'o' || (form == 'v' && fields->rex & REX_W))
        size = 8;
    else if (form == 'z' || form == 'Z' || form == 'v' || (form == 'G' && is_test))
        size = word;
    else if (form == 'd')
        size = 4;
    fields->immediate = next_signed(bytes, size);
    bool is_xop = fields->opcode == 0x8f && fields->extension;
    return form != 'x' && !is_xop && !bytes->failed;
}

static void find_flow(const struct fields *fields, struct instruction *instruction)
{
    unsigned opcode = fields->opcode;
    if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || (opcode >= 0xe0 && opcode <= 0xe3))
        instruction->flow = FLOW_BRANCH;
    else if (opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb)
        instruction->flow = opcode == 0xe8 ? FLOW_CALL : FLOW_JUMP;
    if (instruction->flow != FLOW_ON) {
        instruction->target = instruction->next + (uint64_t)fields->immediate;
    } else if (opcode == 0xc3) {
        instruction->flow = FLOW_RETURN;
    } else if (opcode == 0xcc || opcode == 0xf4 || opcode == TWO_BYTES + 0x0b) {
        instruction->flow = FLOW_STOP;
    } else if (opcode == 0xff && (fields->extension == 2 || fields->extension == 4)) {
        instruction->flow = fields->extension == 2 ? FLOW_CALL
                            : fields->is_relative  ? FLOW_STUB
                                                   : FLOW_COMPUTED;
        if (fields->is_relative)
            instruction->slot = instruction->next + (uint64_t)fields->displacement;
    }
}

static void add(struct instruction *instruction, struct effect effect)
{
    instruction->effects[instruction->effect_count++] = effect;
}

static void add_step(struct instruction *instruction, int32_t distance)
{
    add(instruction, (struct effect){EFFECT_SET, REGISTER_SP, REGISTER_SP, distance});
}

static bool find_stack_effects(const struct fields *fields, struct instruction *instruction)
{
    unsigned opcode = fields->opcode;
    uint8_t number = opcode == 0xc9 ? RBP : register_number(opcode, fields->rex & REX_B);
    if (opcode == 0xc9) /* leave */
        add(instruction, (struct effect){EFFECT_SET, REGISTER_SP, RBP});
    if (opcode >> 3 == 0x50 >> 3) {
        add(instruction, (struct effect){EFFECT_STORE, number, REGISTER_SP, -8});
        add_step(instruction, -8);
    } else if (opcode >> 3 == 0x58 >> 3 || opcode == 0xc9) {
        add(instruction, (struct effect){EFFECT_LOAD, number, REGISTER_SP});
        add_step(instruction, 8);
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && fields->extension == 6)) {
        add_step(instruction, -8);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        add_step(instruction, 8);
    }
    return instruction->effect_count;
}

static bool find_moves(const struct fields *fields, struct instruction *instruction)
{
    unsigned opcode = fields->opcode;
    if (!(fields->rex & REX_W))
        return false;
    if (fields->is_register && (opcode == 0x89 || opcode == 0x8b)) {
        add(instruction, opcode == 0x89 ? (struct effect){EFFECT_SET, fields->rm, fields->reg}
                                        : (struct effect){EFFECT_SET, fields->reg, fields->rm});
    } else if (fields->is_register && (opcode == 0x81 || opcode == 0x83) &&
               (fields->extension == 0 || fields->extension == 5)) {
        int64_t change = fields->extension ? -fields->immediate : fields->immediate;
        add(instruction, (struct effect){EFFECT_SET, fields->rm, fields->rm, (int32_t)change});
    } else if (fields->base != NO_BASE && (opcode == 0x89 || opcode == 0x8b || opcode == 0x8d)) {
        struct effect effect = {EFFECT_SET, fields->reg, fields->base,
                                (int32_t)fields->displacement};
        if (opcode != 0x8d)
            effect.kind = opcode == 0x89 ? EFFECT_STORE : EFFECT_LOAD;
        add(instruction, effect);
    }
    return instruction->effect_count;
}

/* The instructions with which a stack pointer may be computed. Others can only change a register
 * that is restored later, or that is of no use to the caller. */
static void find_spoils(const struct fields *fields, struct instruction *instruction)
{
    unsigned opcode = fields->opcode;
    bool is_arithmetic = opcode < 0x38;
    bool writes_rm = (is_arithmetic && (opcode & 7) == 1) || opcode == 0x87 || opcode == 0x89 ||
                     ((opcode == 0x81 || opcode == 0x83) && fields->extension != 7) ||
                     opcode == 0xc1 || opcode == 0xc7 || opcode == 0xd1 || opcode == 0xd3;
    bool writes_reg = (is_arithmetic && (opcode & 7) == 3) || opcode == 0x63 || opcode == 0x87 ||
                      opcode == 0x8b || opcode == 0x8d || opcode >> 4 == 0x14;
    if (writes_rm && fields->is_register)
        add(instruction, (struct effect){EFFECT_SPOIL, fields->rm});
    if (writes_reg)
        add(instruction, (struct effect){EFFECT_SPOIL, fields->reg});
    if (opcode >> 3 == 0xb8 >> 3)
        add(instruction,
            (struct effect){EFFECT_SPOIL, register_number(opcode, fields->rex & REX_B)});
}

struct instruction instruction_decode(const struct memory *code, uint64_t address)
{
    uint8_t window[LONGEST];
    struct reader bytes = reader_over(window, memory_read_some(code, address, window, LONGEST));
    struct fields fields = {.base = NO_BASE};
    if (!read_fields(&bytes, &fields))
        return (struct instruction){FLOW_STOP};
    struct instruction instruction = {FLOW_ON, address + bytes.position};
    find_flow(&fields, &instruction);
    if (!find_stack_effects(&fields, &instruction) && !find_moves(&fields, &instruction))
        find_spoils(&fields, &instruction);
    return instruction;
}

struct instruction instruction_call_before(const struct memory *code, uint64_t address)
{
    static const uint8_t lengths[] = {5, 6, 2, 3, 4, 7}; /* Without prefixes. */
    for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
        struct instruction call = instruction_decode(code, address - lengths[i]);
        if (call.flow == FLOW_CALL && call.next == address)
            return call;
    }
    return (struct instruction){FLOW_STOP};
}

/* The ABI has such code clear %rbp. It also puts its new stack in order, as no function would. */
bool instruction_is_outermost(const struct memory *code, uint64_t address)
{
    const uint64_t reach = 32;
    const uint64_t clear_ebp = 0xed31;
    for (uint64_t start = address - reach; start < address; start++) {
        if (memory_field(code, start, 2) != clear_ebp)
            continue;
        bool sets_stack = false;
        struct instruction each = {FLOW_ON, start};
        while (each.flow == FLOW_ON && each.next < address) {
            each = instruction_decode(code, each.next);
            struct effect last = each.effects[each.effect_count ? each.effect_count - 1 : 0];
            sets_stack |=
                last.number == REGISTER_SP && (last.kind == EFFECT_SPOIL || last.offset > 0);
        }
        if (sets_stack && each.flow == FLOW_CALL && each.next == address)
            return true;
    }
    return false;
}

bool instruction_ends_signal(const struct memory *code, uint64_t address)
{
    static const uint8_t sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    const size_t system_call = 7;
    uint8_t found[sizeof sigreturn];
    if (memory_field(code, address, 1) == sigreturn[system_call])
        address -= system_call;
    return memory_read(code, address, found, sizeof found) &&
           memcmp(found, sigreturn, sizeof found) == 0;
}

#endif
