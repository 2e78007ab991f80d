/* Where a process has code, and which module that belongs to. It follows libraries as they come and
 * go. */
#pragma once

#include "runtime/native/eh_frame.h"
#include "runtime/native/symbols.h"

/* Its program headers are read when it is first asked for, and its symbols when they are. */
struct code_module {
    struct native_module module;
    bool is_read, is_sound;
    bool is_permanent; /* It is never unloaded, so it needs no check. */
    uint32_t serial;   /* No other module of any process has had it, so caches can go by it. */
    uint64_t identity; /* A hash. Modules that share it have the same code. */
    struct eh_frame unwind_table; /* For whoever unwinds it. */
    bool has_sought_table;
    struct symbol_file *symbols; /* For whoever names its code; released with the module. */

    uint64_t witness_address; /* Of bytes that tell it from another in the same place. */
    uint8_t witness[16];
    uint64_t checked_round, checked_at;
    bool has_been_read; /* Set by whoever keeps something of its memory: the next check is real. */
};

struct code_region {
    uint64_t start, end;
    struct code_module *module; /* NULL for code that was generated. */
    uint32_t serial; /* For generated code. It holds only for a short while, as that may change. */
};

/* For caches: the same for the same code, in whichever process. */
uint64_t code_region_key(const struct code_region *region, uint64_t address);

/* All zeroes but `process` is a valid start. */
struct address_space {
    const struct process *process;
    VECTOR(struct code_region) regions;
    VECTOR(struct code_module *) modules;
    VECTOR(struct code_module *) used; /* Since the last check. */
    struct perf_map *perf_map;
    uint64_t round, refresh_due;
    uint64_t changed_at; /* When a module that had been used was last found to be gone. */
};

void address_space_deinit(struct address_space *space);

/* NULL if there is no code there. It is valid until the next call. */
const struct code_region *address_space_find(struct address_space *space, uint64_t address);

/* Whether there was, when the mappings were last read. */
bool address_space_has(const struct address_space *space, uint64_t address);

enum space_check {
    SPACE_UNCHANGED,
    SPACE_CHANGED,
    SPACE_GONE, /* The process has ended, so nothing new has come in any module's place. */
};

/*
 * Whether the modules that were found since the last call are all still in place. Those that were
 * after the `moment` of the copy, which is 0 for now, are taken to be. With `strict`, the end of
 * the process is always noticed.
 */
enum space_check address_space_check(struct address_space *space, bool strict, uint64_t moment);
