/*
 * The sections of a 64-bit ELF file. The file is mapped, so it holds no descriptor and only what is
 * touched gets read. Call what takes a mapped file under fault_guard_run.
 */
#pragma once

#include <elf.h>

#include "base/reader.h"

/* All zeroes is a file with no sections. */
struct elf_file {
    const uint8_t *data;
    size_t length;
    bool is_mapped; /* Else `data` is from the heap. */
    Elf64_Ehdr header;
    struct reader section_names;
    struct reader build_id; /* Empty if it has none. */
};

/* Closes the descriptor, which may be -1. Deinitialise the file even after a failure. */
bool elf_file_map(struct elf_file *file, int descriptor);

/* The same for bytes from the heap, which it takes over. */
bool elf_file_adopt(struct elf_file *file, const uint8_t *data, size_t length);
void elf_file_deinit(struct elf_file *file);

bool elf_file_has_build_id(const struct elf_file *file, const uint8_t *id, size_t length);

/* False past the last section. */
bool elf_file_section(const struct elf_file *file, size_t index, Elf64_Shdr *section);

/* These find only sections whose contents are in the file. */
bool elf_file_find(const struct elf_file *file, const char *name, Elf64_Shdr *section);
bool elf_file_find_type(const struct elf_file *file, uint32_t type, Elf64_Shdr *section);

/* As stored, so perhaps compressed. Empty if they are not all there. */
struct reader elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section);
struct reader elf_file_named_contents(const struct elf_file *file, const char *name);

/* The string at `offset` in a table of them, or NULL. */
const char *elf_string(struct reader table, uint64_t offset);

/* The string at the reader's position, which moves past it; or NULL. */
const char *elf_next_string(struct reader *reader);
