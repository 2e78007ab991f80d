/* Names for addresses in native code. */
#pragma once

#include "runtime/native/module.h"
#include "target/process.h"

/* The strings are valid until the next lookup. What is not known is NULL or 0. */
struct symbol_place {
    const char *name; /* Demangled, without parameters. */
    const char *file;
    uint32_t line, first_line;
    bool inlined;
};

enum {
    SYMBOL_PLACE_LIMIT = 32
};

/* What is loaded for one module is shared by all processes that have it. For one thread. */
struct symbol_store;
struct symbol_file;

struct symbol_store *symbol_store_create(void);
void symbol_store_destroy(struct symbol_store *store);

/*
 * From now on, what is slow to read is read by another thread, for which a lookup waits this long
 * at most. Lookups meanwhile give what is known without it.
 */
void symbol_store_limit_patience(struct symbol_store *store, uint64_t nanoseconds);

/* Before the first file: names will have no lines or inlined calls, which take most of the memory.
 */
void symbol_store_skip_dwarf(struct symbol_store *store);

/* Never NULL. Release it before the store is destroyed. It keeps neither argument. */
struct symbol_file *symbol_file_acquire(struct symbol_store *store, const struct process *process,
                                        const struct native_module *module);
void symbol_file_release(struct symbol_file *file);

/* For caches: no other file or address has had it. */
uint64_t symbol_file_key(const struct symbol_file *file, uint64_t address);

/*
 * `address` is as in the file: the process's, less the bias. Fills in the innermost call first, and
 * returns how many there are; 0 if no symbol covers the address. `is_final` says whether a later
 * lookup could know no more.
 */
size_t symbol_file_lookup(struct symbol_file *file, uint64_t address,
                          struct symbol_place places[static SYMBOL_PLACE_LIMIT], bool *is_final);

/* Names of code that a process has generated, from its /tmp/perf-PID.map. NULL is an empty one. */
struct perf_map;

/* Creates `*map` and reads on in the file as needed. Valid until the next call; NULL if unknown. */
const char *perf_map_lookup(struct perf_map **map, const struct process *process, uint64_t address);
void perf_map_destroy(struct perf_map *map);
