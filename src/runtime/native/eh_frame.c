#include "runtime/native/eh_frame.h"

/* DW_EH_PE_*: a pointer's form in the low bits, and what it is relative to in the high. */
enum {
    FORM_MASK = 0x0f,
    FORM_NATIVE = 0x00,
    FORM_VARINT = 0x01,
    FORM_2 = 0x02,
    FORM_4 = 0x03,
    FORM_8 = 0x04,
    FORM_SIGNED = 0x08,
    BASE_MASK = 0x70,
    BASE_PLACE = 0x10,
    BASE_INDEX = 0x30,
};

enum {
    INDEX_HEAD_LIMIT = 24,
    COMMON_LIMIT = 256,
    OWN_INDEX_LIMIT = 128 * 1024, /* Functions. */
    ENTRY_LIMIT = 1 << 20,        /* An interpreter's loop can have tens of kilobytes. */
};

/* `origin` is the address of the reader's first byte. */
static uint64_t next_pointer(struct reader *reader, uint8_t encoding, uint64_t origin)
{
    uint64_t base = (encoding & BASE_MASK) == BASE_PLACE ? origin + reader->position : 0;
    bool is_signed = encoding & FORM_SIGNED;
    uint8_t form = encoding & FORM_MASK & ~FORM_SIGNED;
    if (form == FORM_VARINT)
        return base + (is_signed ? (uint64_t)unwind_read_signed(reader) : reader_varint(reader));
    reader->failed |= form > FORM_8;
    size_t size = form == FORM_2 ? 2 : form == FORM_4 ? 4 : 8;
    struct reader field = reader_slice(reader, size);
    uint64_t value = reader_field(&field, 0, size);
    if (is_signed && size < 8 && value >> (8 * size - 1))
        value |= UINT64_MAX << 8 * size;
    return base + value;
}

/* The address of the last entry whose function starts at or before `address`, or 0. */
static uint64_t search_index(const struct memory *memory, uint64_t index, uint64_t address)
{
    uint8_t bytes[INDEX_HEAD_LIMIT];
    struct reader head = reader_over(bytes, memory_read_some(memory, index, bytes, sizeof bytes));
    uint8_t version = reader_u8(&head);
    uint8_t section_encoding = reader_u8(&head);
    uint8_t count_encoding = reader_u8(&head);
    uint8_t table_encoding = reader_u8(&head);
    next_pointer(&head, section_encoding, index);
    uint64_t high = next_pointer(&head, count_encoding, index);
    /* Every linker writes the table in this form. */
    if (head.failed || version != 1 || high > UINT32_MAX ||
        table_encoding != (BASE_INDEX | FORM_SIGNED | FORM_4))
        return 0;

    uint64_t entry = 0;
    for (uint64_t low = 0; low < high;) {
        uint64_t middle = (low + high) / 2;
        int32_t pair[2];
        if (!memory_read(memory, index + head.position + middle * sizeof pair, pair, sizeof pair))
            return 0;
        if (index + (uint64_t)(int64_t)pair[0] <= address) {
            entry = index + (uint64_t)(int64_t)pair[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return entry;
}

struct common_entry {
    uint8_t bytes[COMMON_LIMIT];
    uint8_t pointer_encoding;
    bool has_extras;
};

/* Each letter after the 'z' announces a field. */
static void read_extras(const char *letters, struct reader extras, struct common_entry *common,
                        struct unwind_program *program)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            common->pointer_encoding = reader_u8(&extras);
        else if (*letters == 'P')
            next_pointer(&extras, reader_u8(&extras), 0);
        else if (*letters == 'L')
            reader_u8(&extras);
        program->is_signal_frame |= *letters == 'S';
    }
}

static bool read_common(const struct memory *memory, uint64_t address, struct common_entry *common,
                        struct unwind_program *program)
{
    size_t length = memory_field(memory, address, 4);
    if (length > COMMON_LIMIT || !memory_read(memory, address + 4, common->bytes, length))
        return false;
    struct reader entry = reader_over(common->bytes, length);
    uint32_t id = reader_u32(&entry);
    uint8_t version = reader_u8(&entry);
    const char *letters = (const char *)common->bytes + entry.position;
    while (reader_u8(&entry))
        continue;
    program->code_factor = reader_varint(&entry);
    program->data_factor = unwind_read_signed(&entry);
    program->return_register = version == 1 ? reader_u8(&entry) : reader_varint(&entry);
    if (entry.failed || id || (version != 1 && version != 3) || (*letters && *letters != 'z'))
        return false;
    common->pointer_encoding = FORM_NATIVE;
    common->has_extras = *letters;
    if (common->has_extras)
        read_extras(letters + 1, reader_slice(&entry, reader_varint(&entry)), common, program);
    program->common = reader_slice(&entry, reader_remaining(&entry));
    return !entry.failed;
}

static int compare_functions(const void *one, const void *other)
{
    const struct eh_frame_entry *left = one;
    const struct eh_frame_entry *right = other;
    return (left->function > right->function) - (left->function < right->function);
}

void eh_frame_make_index(struct eh_frame *table, const struct memory *memory, uint64_t start,
                         uint64_t length)
{
    struct common_entry common = {0};
    uint64_t common_address = 0;
    uint64_t place = start;
    for (size_t steps = 0; place - start < length && steps < OWN_INDEX_LIMIT; steps++) {
        uint8_t bytes[INDEX_HEAD_LIMIT];
        struct reader head =
            reader_over(bytes, memory_read_some(memory, place, bytes, sizeof bytes));
        uint64_t size = reader_u32(&head);
        uint64_t distance = reader_u32(&head); /* To its common entry, unless it is one. */
        if (!size || head.failed)
            break;
        if (distance && place + 4 - distance != common_address) {
            common_address = place + 4 - distance;
            if (!read_common(memory, common_address, &common, &(struct unwind_program){0}))
                common_address = 0;
        }
        if (distance && common_address)
            VECTOR_PUSH(&table->entries,
                        (struct eh_frame_entry){next_pointer(&head, common.pointer_encoding, place),
                                                place});
        place += 4 + size;
    }
    if (table->entries.count)
        qsort(table->entries.items, table->entries.count, sizeof *table->entries.items,
              compare_functions);
}

void eh_frame_deinit(struct eh_frame *table)
{
    VECTOR_DEINIT(&table->entries);
}

static uint64_t search_own_index(const struct eh_frame *table, uint64_t address)
{
    size_t low = 0;
    for (size_t high = table->entries.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->entries.items[middle].function <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? table->entries.items[low - 1].address : 0;
}

bool eh_frame_find_rule(const struct memory *memory, const struct eh_frame *table, uint64_t address,
                        struct buffer *scratch, struct unwind_rule *rule,
                        struct function_extent *function)
{
    uint64_t place = table->index ? search_index(memory, table->index, address)
                                  : search_own_index(table, address);
    size_t length = place ? memory_field(memory, place, 4) : 0;
    uint64_t origin = place + 4;
    buffer_truncate(scratch, 0);
    if (!length || length > ENTRY_LIMIT ||
        !memory_read(memory, origin, buffer_extend(scratch, length), length))
        return false;

    struct reader entry = reader_over(scratch->data, length);
    struct common_entry common;
    struct unwind_program program = {0};
    if (!read_common(memory, origin - reader_u32(&entry), &common, &program))
        return false;
    program.start = next_pointer(&entry, common.pointer_encoding, origin);
    uint64_t size = next_pointer(&entry, common.pointer_encoding & FORM_MASK, 0);
    if (common.has_extras)
        reader_bytes(&entry, reader_varint(&entry));
    program.own = reader_slice(&entry, reader_remaining(&entry));
    *function = (struct function_extent){program.start, program.start + size};
    return !entry.failed && address - program.start < size &&
           unwind_rule_build(rule, program, address);
}
