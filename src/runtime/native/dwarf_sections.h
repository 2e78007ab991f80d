/*
 * A file's DWARF, as libdw is allowed to see it. Given the file itself, libdw would unpack sections
 * of any size, needed or not, and open whatever path the file names.
 */
#pragma once

#include <elfutils/libdw.h>

#include "runtime/native/elf_file.h"

enum dwarf_section {
    SECTION_INFO,
    SECTION_ABBREVIATIONS,
    SECTION_STRINGS,
    SECTION_STRING_OFFSETS,
    SECTION_ADDRESSES,
    SECTION_RANGES,
    SECTION_RANGE_LISTS,
    SECTION_UNIT_RANGES,
    SECTION_LINES,
    SECTION_LINE_STRINGS,
    SECTION_COUNT
};

/* All zeroes is a valid one, without `elf`. It stays where it was loaded. */
struct dwarf_sections {
    struct reader contents[SECTION_COUNT];
    uint8_t *unpacked;
    size_t unpacked_size;
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[SECTION_COUNT + 2];
        char names[256];
    } outline;
    Elf *elf; /* For dwarf_begin_elf. */
};

/* Fails if that would unpack more than `limit` bytes. It borrows from the file. */
bool dwarf_sections_load(struct dwarf_sections *sections, const struct elf_file *file,
                         size_t limit);
void dwarf_sections_deinit(struct dwarf_sections *sections);
