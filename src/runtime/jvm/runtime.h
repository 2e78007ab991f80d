/* Finds HotSpot in a process, and reads what stays the same once it has started. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "runtime/jvm/layout.h"
#include "target/mappings.h"

enum {
    JVM_HEAP_LIMIT = 8,
    JVM_ENTRY_LIMIT = 64,
};

struct jvm_range {
    uint64_t start, end;
};

struct jvm_runtime {
    const struct memory *memory;
    struct jvm_layout layout;
    int major;
    char version[32]; /* As java.version, such as "1.8.0_472" or "21.0.10"; or empty. */

    struct jvm_code_heap {
        struct jvm_range range;
        uint64_t segment_map;
        unsigned segment_bits;
    } heaps[JVM_HEAP_LIMIT];
    size_t heap_count;

    struct jvm_range interpreter;
    /* Where the interpreter enters a method, up to the point where it has a frame. */
    struct jvm_range entries[JVM_ENTRY_LIMIT];
    size_t entry_count;
    uint64_t call_stub_return; /* Where Java returns to, when native code has called it. */

    struct jvm_flags {
        bool compiles, maps_all_code;
        bool narrow_oops, narrow_classes, compact_headers;
        bool uses_z, z_is_generational;
    } flags;
};

enum jvm_search {
    JVM_NOT_THERE,
    JVM_STARTING,
    JVM_FOUND,
    JVM_UNKNOWN, /* It is a JVM that we cannot read, and the error says why. */
};

/* `memory` must outlive the runtime. */
enum jvm_search jvm_runtime_find(struct jvm_runtime *runtime, const struct memory *memory,
                                 const mapping_list *mappings, struct error *error);

bool jvm_range_has(struct jvm_range range, uint64_t address);

/* The part of the code cache that has the address, or NULL. */
const struct jvm_code_heap *jvm_heap_of(const struct jvm_runtime *runtime, uint64_t address);

/* HotSpot's own variable-length numbers, UNSIGNED5. */
uint32_t jvm_read_number(const struct jvm_runtime *runtime, struct reader *reader);
