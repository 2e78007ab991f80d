#include "runtime/native/dwarf_lines.h"

#include <dwarf.h>
#include <limits.h>

#include "runtime/native/elf_file.h"

#define PROGRAM_LIMIT (64 * MIB)
#define HEADER_LIMIT MIB /* It is read again for each file that is asked for. */
#define STRETCH_SIZE KIB

struct reader read_dwarf_unit(struct reader *section, unsigned *offset_size)
{
    uint64_t length = reader_u32(section);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return reader_slice(section, *offset_size == 8 ? reader_u64(section) : length);
}

static uint64_t read_sized(struct reader *reader, size_t size)
{
    struct reader field = reader_slice(reader, size);
    return size >= 1 && size <= 8 ? reader_field(&field, 0, size) : 0;
}

/* In two's complement, where reader_signed_varint is zigzag. */
static uint64_t read_signed(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
        uint8_t byte = reader_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    return value;
}

bool line_program_init(struct line_program *program, const struct line_sections *sections,
                       uint64_t offset, const char *unit_folder)
{
    *program = (struct line_program){.sections = sections, .unit_folder = unit_folder};
    struct reader section = sections->lines;
    if (offset >= section.length)
        return false;
    reader_bytes(&section, offset);
    struct reader unit = read_dwarf_unit(&section, &program->offset_size);
    program->version = (unsigned)read_sized(&unit, 2);
    if (program->version >= 5)
        reader_bytes(&unit, 2); /* The sizes of an address and a segment. */
    struct reader header = reader_slice(&unit, read_sized(&unit, program->offset_size));
    program->instruction_size = reader_u8(&header);
    reader_bytes(&header, program->version >= 4 ? 2 : 1); /* For VLIW, and for breakpoints. */
    uint8_t line_base = reader_u8(&header);
    program->line_base = line_base < 128 ? line_base : line_base - 256;
    program->line_range = reader_u8(&header);
    program->opcode_base = reader_u8(&header);
    program->operand_counts = reader_bytes(&header, (size_t)program->opcode_base - 1);
    program->tables = header;
    program->code = unit;
    return !header.failed && program->version >= 2 && program->version <= 5 &&
           program->line_range && unit.length <= PROGRAM_LIMIT && header.length <= HEADER_LIMIT;
}

struct row {
    uint64_t address, file, line;
};

enum step {
    STEP_QUIET,
    STEP_ROW,
    STEP_LAST_ROW
};

static enum step run_extended(struct reader *code, struct row *row)
{
    struct reader operation = reader_slice(code, reader_varint(code));
    uint8_t opcode = reader_u8(&operation);
    if (opcode == DW_LNE_set_address)
        row->address = read_sized(&operation, reader_remaining(&operation));
    return opcode == DW_LNE_end_sequence ? STEP_LAST_ROW : STEP_QUIET;
}

static enum step run_one(const struct line_program *program, struct reader *code, struct row *row)
{
    uint8_t opcode = reader_u8(code);
    uint64_t size = program->instruction_size;
    if (opcode >= program->opcode_base) {
        int special = opcode - program->opcode_base;
        row->address += (uint64_t)(special / program->line_range) * size;
        row->line += (uint64_t)(program->line_base + special % program->line_range);
        return STEP_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended(code, row);
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        row->address += reader_varint(code) * size;
        break;
    case DW_LNS_advance_line:
        row->line += read_signed(code);
        break;
    case DW_LNS_set_file:
        row->file = reader_varint(code);
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((255 - program->opcode_base) / program->line_range) * size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += read_sized(code, 2);
        break;
    default:
        for (int i = 0; i < program->operand_counts[opcode - 1]; i++)
            reader_varint(code);
    }
    return STEP_QUIET;
}

struct machine {
    struct reader code;
    struct row row;
    bool has_begun, is_discarded; /* The sequence of rows. */
};

struct line_stretch {
    struct machine start;
    uint64_t low, high; /* Around the addresses of its rows. */
};

static const struct row first_row = {.file = 1, .line = 1};

/* Gives the next row and the end of its addresses. */
static bool next_row(const struct line_program *program, struct machine *machine, struct row *row,
                     uint64_t *end)
{
    *row = machine->row;
    while (reader_remaining(&machine->code)) {
        enum step step = run_one(program, &machine->code, &machine->row);
        if (step == STEP_QUIET)
            continue;
        *end = machine->row.address;
        if (!machine->has_begun)
            machine->is_discarded = !*end; /* The linker leaves the code that it drops at 0. */
        bool is_whole = machine->has_begun && !machine->is_discarded;
        machine->has_begun = step != STEP_LAST_ROW;
        if (!machine->has_begun)
            machine->row = first_row;
        if (is_whole)
            return true;
        *row = machine->row;
    }
    return false;
}

static void build_index(const struct line_program *program, struct line_index *index)
{
    struct machine machine = {program->code, first_row};
    struct row row;
    uint64_t end = 0;
    do {
        struct line_stretch stretch = {machine, .low = UINT64_MAX};
        while (machine.code.position - stretch.start.code.position < STRETCH_SIZE &&
               next_row(program, &machine, &row, &end)) {
            stretch.low = MIN(stretch.low, row.address);
            stretch.high = MAX(stretch.high, end);
        }
        VECTOR_PUSH(&index->stretches, stretch);
    } while (reader_remaining(&machine.code));
}

void line_index_deinit(struct line_index *index)
{
    VECTOR_DEINIT(&index->stretches);
}

size_t line_index_size(const struct line_index *index)
{
    return index->stretches.capacity * sizeof *index->stretches.items;
}

bool line_program_find(const struct line_program *program, struct line_index *index,
                       uint64_t address, uint64_t *file, uint32_t *line)
{
    if (!index->stretches.count)
        build_index(program, index);
    VECTOR_EACH (stretch, &index->stretches) {
        if (address < stretch->low || address >= stretch->high)
            continue;
        struct machine machine = stretch->start;
        struct row row;
        uint64_t end = 0;
        while (machine.code.position - stretch->start.code.position < STRETCH_SIZE &&
               next_row(program, &machine, &row, &end)) {
            if (row.address <= address && address < end) {
                *file = row.file;
                *line = (uint32_t)row.line;
                return true;
            }
        }
    }
    return false;
}

struct table_entry {
    const char *path;
    uint64_t folder;
};

/* Many entries can share one long string, so that is looked at only if it `is_wanted`. */
static uint64_t read_form(const struct line_program *program, struct reader *table, uint64_t form,
                          bool is_wanted, const char **text)
{
    switch (form) {
    case DW_FORM_string:
        *text = elf_next_string(table);
        return 0;
    case DW_FORM_line_strp:
    case DW_FORM_strp: {
        const struct line_sections *sections = program->sections;
        uint64_t offset = read_sized(table, program->offset_size);
        if (is_wanted)
            *text = elf_string(form == DW_FORM_strp ? sections->strings : sections->line_strings,
                               offset);
        return 0;
    }
    case DW_FORM_udata:
        return reader_varint(table);
    case DW_FORM_data1:
        return read_sized(table, 1);
    case DW_FORM_data2:
        return read_sized(table, 2);
    case DW_FORM_data4:
        return read_sized(table, 4);
    case DW_FORM_data8:
        return read_sized(table, 8);
    case DW_FORM_data16:
        return read_sized(table, 16);
    case DW_FORM_block:
        return read_sized(table, reader_varint(table));
    default:
        table->failed = true;
        return 0;
    }
}

/* From version 5, a table begins with the content and form of each column. */
static struct table_entry read_new_table(const struct line_program *program, struct reader *table,
                                         uint64_t wanted)
{
    int column_count = reader_u8(table);
    struct reader columns = *table;
    for (int i = 0; i < 2 * column_count; i++)
        reader_varint(table);
    struct table_entry found = {0};
    uint64_t count = reader_varint(table);
    for (uint64_t index = 0; index < count && column_count && !table->failed; index++) {
        struct reader column = columns;
        for (int i = 0; i < column_count; i++) {
            uint64_t content = reader_varint(&column);
            const char *text = NULL;
            uint64_t number =
                read_form(program, table, reader_varint(&column), index == wanted, &text);
            if (index == wanted && content == DW_LNCT_path)
                found.path = text;
            else if (index == wanted && content == DW_LNCT_directory_index)
                found.folder = number;
        }
    }
    return found;
}

/* Before, it counts from 1 and ends with an empty name. */
static struct table_entry read_old_table(struct reader *table, bool of_files, uint64_t wanted)
{
    struct table_entry found = {0}, entry = {0};
    for (uint64_t index = 1; (entry.path = elf_next_string(table)) && *entry.path; index++) {
        if (of_files) {
            entry.folder = reader_varint(table);
            reader_varint(table); /* Its time and its size. */
            reader_varint(table);
        }
        if (index == wanted)
            found = entry;
    }
    return found;
}

static struct table_entry read_table(const struct line_program *program, struct reader *table,
                                     bool of_files, uint64_t wanted)
{
    return program->version >= 5 ? read_new_table(program, table, wanted)
                                 : read_old_table(table, of_files, wanted);
}

static void join(struct buffer *path, const char *part)
{
    if (!part || !*part || strcmp(part, ".") == 0)
        return;
    if (*part == '/')
        buffer_truncate(path, 0);
    else if (path->length && path->data[path->length - 1] != '/')
        buffer_add_byte(path, '/');
    buffer_add_string(path, part + (strncmp(part, "./", 2) == 0 ? 2 : 0));
}

void line_program_file(const struct line_program *program, uint64_t file, struct buffer *path)
{
    buffer_truncate(path, 0);
    struct reader tables = program->tables;
    read_table(program, &tables, false, 0);
    struct table_entry entry = read_table(program, &tables, true, file);
    if (!entry.path)
        return;
    tables = program->tables;
    join(path, program->unit_folder);
    if (entry.folder) /* The first is the unit's own. */
        join(path, read_table(program, &tables, false, entry.folder).path);
    join(path, entry.path);
    buffer_truncate(path, PATH_MAX);
}
