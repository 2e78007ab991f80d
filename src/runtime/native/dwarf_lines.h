/*
 * DWARF's line programs, versions 2 to 5. libdw would keep each as a table of fifty times its size.
 * This runs the program for each question, and keeps nothing.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

struct line_sections {
    struct reader lines, line_strings, strings;
};

struct line_program {
    const struct line_sections *sections;
    const char *unit_folder; /* Where the compiler ran, or NULL. */
    unsigned version, offset_size;
    uint8_t instruction_size, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts;
    struct reader tables, code;
};

bool line_program_init(struct line_program *program, const struct line_sections *sections,
                       uint64_t offset, const char *unit_folder);

/* The file's number and the line for an address. */
bool line_program_find(const struct line_program *program, uint64_t address, uint64_t *file,
                       uint32_t *line);

/* Replaces `path`, with nothing if there is no such file. */
void line_program_file(const struct line_program *program, uint64_t file, struct buffer *path);

/* The unit of a section that begins at the reader's position. Sets `offset_size` to 4 or 8. */
struct reader read_dwarf_unit(struct reader *section, unsigned *offset_size);
