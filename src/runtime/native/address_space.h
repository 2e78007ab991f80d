/* Where a process has code, and which module that belongs to. It follows libraries as they come and
 * go. */
#pragma once

#include "runtime/native/symbols.h"

/* Its program headers are read when it is first asked for, and its symbols when they are. */
struct code_module {
    struct native_module module;
    bool is_read, is_sound;
    uint32_t serial; /* No other module of any process has had it, so caches can go by it. */
    struct symbol_file *symbols; /* For whoever names its code; released with the module. */

    uint64_t witness_address; /* Of bytes that tell it from another in the same place. */
    uint8_t witness[16];
    uint64_t checked_round;
};

struct code_region {
    uint64_t start, end;
    struct code_module *module; /* NULL for code that was generated. */
};

/* All zeroes but `process` is a valid start. */
struct address_space {
    const struct process *process;
    VECTOR(struct code_region) regions;
    VECTOR(struct code_module *) modules;
    VECTOR(struct code_module *) used; /* Since the last check. */
    struct perf_map *perf_map;
    uint64_t round, refresh_due;
};

void address_space_deinit(struct address_space *space);

/* NULL if there is no code there. It is valid until the next call. */
const struct code_region *address_space_find(struct address_space *space, uint64_t address);

/*
 * Whether the modules that were found since the last call are all still in place.
 */
bool address_space_check(struct address_space *space);
