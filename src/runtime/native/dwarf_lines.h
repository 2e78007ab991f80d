/*
 * DWARF's line programs, versions 2 to 5. libdw would keep each as a table many times its size.
 * This keeps only points at which to resume, and runs a stretch of the program for each question.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "base/vector.h"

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

/* All zeroes is one that has not been built. */
struct line_index {
    VECTOR(struct line_stretch) stretches;
};

void line_index_deinit(struct line_index *index);
size_t line_index_size(const struct line_index *index);

/* The file's number and the line for an address. Builds the program's index if need be. */
bool line_program_find(const struct line_program *program, struct line_index *index,
                       uint64_t address, uint64_t *file, uint32_t *line);

/* Replaces `path`, with nothing if there is no such file. */
void line_program_file(const struct line_program *program, uint64_t file, struct buffer *path);

/* The unit of a section that begins at the reader's position. Sets `offset_size` to 4 or 8. */
struct reader read_dwarf_unit(struct reader *section, unsigned *offset_size);
