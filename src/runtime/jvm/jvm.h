/* A JVM that we sample: its threads, and their stacks with names. */
#pragma once

#include "runtime/jvm/code_cache.h"
#include "runtime/jvm/objects.h"
#include "runtime/native/native_stack.h"

#define MARKER_JAVA_MISSING "<Java frames missing>"
#define MARKER_VIRTUAL_THREAD "<virtual thread's older frames>"

/* It refers to itself. */
struct jvm {
    struct jvm_runtime runtime;
    struct jvm_objects objects;
    struct jvm_code_cache *code;

    VECTOR(uint64_t) threads;
    struct map thread_index; /* By the kernel's id, to an index in `threads`, plus 1. */
    uint64_t listed_head, listed_count;

    struct jvm_stack *walked;
    frame_list named;
};

struct jvm *jvm_create(const struct jvm_runtime *runtime);
void jvm_destroy(struct jvm *jvm);

/* The JavaThread with that id in the JVM's own PID namespace; or 0, as for a collector's thread. */
uint64_t jvm_thread(struct jvm *jvm, pid_t inner_tid);

/* Its java.lang.Thread, or 0. */
uint64_t jvm_thread_object(const struct jvm *jvm, uint64_t thread);

/* It holds only while the thread does not run. */
struct jvm_anchor jvm_thread_anchor(const struct jvm *jvm, uint64_t thread);

struct jvm_naming {
    struct native_context *context;
    struct address_space *space;
    struct tables *tables;
    const struct native_copy *copy;
    uint64_t time; /* Of the copy, or a little before. */
    bool shows_plumbing;
    bool (*anchor)(void *context, struct jvm_anchor *anchor); /* As the walker's. */
    void *anchor_context;

    uint64_t stack_top; /* Out: how far up the stack is worth copying, or 0. */
};

/* One stack of Java and native frames; or 0 for a thread that has none of Java's. */
stack_id jvm_name_stack(struct jvm *jvm, struct jvm_naming *naming);
