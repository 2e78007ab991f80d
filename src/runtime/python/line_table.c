#include "runtime/python/line_table.h"

/* 3.8 and 3.9: pairs of a step in the bytecode and a signed step in the line that begins there. */
static int64_t line_by_starts(struct reader *table, int64_t line, int64_t offset)
{
    for (int64_t start = 0; reader_remaining(table) >= 2;) {
        start += reader_u8(table);
        if (start > offset)
            break;
        line += (int8_t)reader_u8(table);
    }
    return line;
}

/* 3.10: pairs of a range's length and a signed step to its line. */
static int64_t line_by_ranges(struct reader *table, int64_t line, int64_t offset)
{
    const int no_line = -128;
    for (int64_t end = 0; reader_remaining(table) >= 2;) {
        end += reader_u8(table);
        int step = (int)reader_u8(table);
        step -= step > INT8_MAX ? 256 : 0;
        line += step == no_line ? 0 : step;
        if (offset < end)
            return step == no_line ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, low ones first, with the sign in the lowest bit of all. */
static int64_t next_signed(struct reader *table)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
        byte = reader_u8(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

enum location_form {
    FORM_SAME_LINE = 10, /* The two after it step one line and two. Lower forms stay as well. */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LOCATION = 15,
};

/* 3.11 on: an entry begins at a byte with the top bit set, which holds its form and its length. */
static int64_t line_by_locations(struct reader *table, int64_t line, int64_t offset)
{
    for (int64_t end = 0; reader_remaining(table);) {
        uint8_t head = reader_u8(table);
        if (!(head & 0x80))
            continue; /* Columns. */
        int form = (head >> 3) & 0xf;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += next_signed(table);
        else if (form > FORM_SAME_LINE && form != FORM_NO_LOCATION)
            line += form - FORM_SAME_LINE;
        end += (int64_t)((head & 7) + 1) * 2;
        if (offset < end)
            return form == FORM_NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(int minor, struct reader table, uint32_t first_line, int64_t offset)
{
    if (offset < 0)
        return first_line;
    int64_t line = minor >= 11   ? line_by_locations(&table, first_line, offset)
                   : minor == 10 ? line_by_ranges(&table, first_line, offset)
                                 : line_by_starts(&table, first_line, offset);
    return !table.failed && line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
