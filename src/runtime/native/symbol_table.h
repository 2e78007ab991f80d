/* An ELF symbol table, searched by address. */
#pragma once

#include "runtime/native/elf_file.h"
#include "runtime/native/loaded_image.h"

/* All zeroes is an empty one. */
struct symbol_table {
    struct reader symbols, names;
    uint8_t *copy;        /* Holds both, if they came from a process. */
    uint32_t *bucket_end; /* The index, built at the first search. */
    uint32_t *members;
    size_t bucket_count;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. The table borrows from the file. */
bool symbol_table_init(struct symbol_table *table, const struct elf_file *file, uint32_t type);

/* Copies the dynamic symbols, if they fit in `limit` bytes. Returns the bytes taken. */
size_t symbol_table_copy(struct symbol_table *table, const struct loaded_image *image,
                         size_t limit);
void symbol_table_deinit(struct symbol_table *table);

/* The best name of the function whose extent holds `address`, or NULL. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address);

size_t symbol_table_count(const struct symbol_table *table);

/* The name of the symbol with this index, or NULL. */
const char *symbol_table_name(const struct symbol_table *table, size_t index);
