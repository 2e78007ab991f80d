/*
 * What a Method is called, and its lines. Classes are unloaded and others take their place, so an
 * entry is held against the JVM's memory before it serves a sample that is newer than its last
 * check.
 */
#pragma once

#include "profile/tables.h"
#include "runtime/jvm/runtime.h"

enum {
    JVM_WITNESS_LIMIT = 8
};

struct jvm_method {
    struct jvm_range bytecode;
    char *name; /* pkg.Class.method */
    char *file; /* pkg/Class.java, or NULL. */
    VECTOR(struct jvm_line) lines;

    struct jvm_range witnesses[JVM_WITNESS_LIMIT]; /* The bytes that its name came from. */
    size_t witness_count;
    uint64_t hash, read_at, checked_at;

    struct frame frame; /* Without its line. */
    uint32_t edition;   /* Of the tables that `frame` refers to. */
};

/* All zeroes but `runtime` is a valid start. */
struct jvm_methods {
    const struct jvm_runtime *runtime;
    uint64_t sample_time, now; /* Set by the caller for each sample. */
    uint32_t edition;          /* The caller raises it when the tables have been emptied. */
    size_t bytes;              /* In use, roughly. */
    VECTOR(struct jvm_method *) all;
    struct map by_address; /* To an index in `all`, plus 1. */
};

/* Leaves it empty and usable. */
void jvm_methods_clear(struct jvm_methods *methods);

/* NULL unless there is a Method at the address. It lasts until jvm_methods_clear. */
struct jvm_method *jvm_method_find(struct jvm_methods *methods, uint64_t address);

/* `index` is that of a bytecode. */
frame_id jvm_method_frame(const struct jvm_methods *methods, struct jvm_method *method,
                          uint32_t index, bool is_inlined, struct tables *tables);
