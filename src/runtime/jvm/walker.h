/*
 * Follows a JVM thread's frames, native and Java, through a copy of its stack. The walker is pure:
 * code is looked up through callbacks, and it allocates nothing.
 */
#pragma once

#include "runtime/jvm/blob.h"
#include "runtime/native/unwinder.h"

struct jvm_method;

/* How to leave a frame from one instruction: the part of an unwind rule that Java frames need. */
struct jvm_way_out {
    struct register_rule top, return_address, frame_pointer;
};

/* Where Java code last called out. */
struct jvm_anchor {
    uint64_t sp, fp, pc;
};

/* What these give stays valid throughout a walk. */
struct jvm_code_source {
    void *context;
    const struct jvm_blob *(*blob)(void *context, uint64_t pc);
    struct jvm_method *(*method)(void *context, uint64_t address, struct jvm_range *bytecode);
    bool (*way_out)(void *context, const struct jvm_blob *blob, uint64_t pc, bool is_interrupted,
                    struct jvm_way_out *way);
};

struct jvm_walker {
    const struct jvm_runtime *runtime;
    struct unwinder native;
    struct jvm_code_source code;
    /* Optional: the thread's own anchor, if it is sure to be of the moment of the copy. */
    bool (*anchor)(void *context, struct jvm_anchor *anchor);
    void *anchor_context;
};

struct jvm_frame {
    enum {
        JVM_FRAME_NATIVE,
        JVM_FRAME_INTERPRETED,
        JVM_FRAME_BLOB,
        JVM_FRAME_NATIVE_GAP,
        JVM_FRAME_VIRTUAL_GAP, /* The part of a virtual thread that is in the heap. */
    } kind;
    uint64_t address; /* Of an interpreted frame, the index of its bytecode. */
    const struct jvm_blob *blob;
    struct jvm_method *method;
};

enum {
    JVM_DEPTH_LIMIT = 8192,
    JVM_NATIVE_RUN_LIMIT = 1024,
};

struct jvm_stack {
    struct jvm_frame frames[JVM_DEPTH_LIMIT]; /* Leaf first. */
    size_t count;
    bool has_met_java;  /* It has reached the code cache. */
    bool has_java_root; /* No Java frame is missing above the last one. */
    uint64_t top;       /* Of the outermost native frame, or 0 if that was not reached. */
    struct native_frame scratch[JVM_NATIVE_RUN_LIMIT];
};

/* With a pc of 0, the walk begins at the anchor. */
void jvm_walk(const struct jvm_walker *walker, const struct registers *registers,
              struct jvm_stack *stack);
