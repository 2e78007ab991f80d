/* A piece of generated code: a compiled method, or a stub. */
#pragma once

#include "runtime/jvm/runtime.h"

enum jvm_blob_kind {
    BLOB_STUB,
    BLOB_ADAPTER,       /* Between the conventions of interpreted and compiled calls. */
    BLOB_DEOPTIMIZER,   /* It replaces compiled frames with interpreted ones. */
    BLOB_CONTINUATIONS, /* A virtual thread returns here where its older frames are in the heap. */
    BLOB_COMPILED,
    BLOB_NATIVE_METHOD,
};

/* HotSpot's PcDesc: the code that ends at `pc` belongs to `scope`. Both are offsets. */
struct jvm_place {
    uint32_t pc, scope;
};

struct jvm_blob {
    enum jvm_blob_kind kind;
    char name[48];
    struct jvm_range range;
    uint64_t code;
    uint64_t frame_size;     /* In bytes, with the return address; or 0. */
    uint64_t frame_complete; /* The end of the prologue. */

    /* Of a method. */
    uint64_t method;
    uint64_t deopt_handlers[2]; /* A deoptimized frame returns to one of these. */
    uint64_t original_pc;       /* Where in such a frame its own return address is. */
    uint64_t scopes, metadata;
    VECTOR(struct jvm_place) places; /* In order. */

    uint64_t block, identity;

    /* For a cache. */
    uint64_t read_at, checked_at;
    uint32_t serial;
    bool is_successor; /* We have known another in its place. */
};

/* The start of the block of the code cache that has `pc`, or 0. */
uint64_t jvm_block_of(const struct jvm_runtime *runtime, uint64_t pc);

/* NULL if the block is free, or makes no sense. */
struct jvm_blob *jvm_blob_create(const struct jvm_runtime *runtime, uint64_t block);
void jvm_blob_destroy(struct jvm_blob *blob);

/* Whether it is still in the JVM. One system call. */
bool jvm_blob_remains(const struct jvm_runtime *runtime, const struct jvm_blob *blob);

/* The first place at `pc` or after it, or NULL. */
const struct jvm_place *jvm_blob_place(const struct jvm_blob *blob, uint64_t pc);

/* Whether the compiler has described a call that returns to `pc`. */
bool jvm_blob_has_call(const struct jvm_blob *blob, uint64_t pc);
