/*
 * A copy is named some milliseconds after it was made. If classes were unloaded meanwhile, others
 * may have taken their addresses. This follows the JVM's counters to tell when that can be.
 */
#pragma once

#include "runtime/jvm/runtime.h"

struct jvm_unloading {
    const struct memory *memory;
    uint64_t collections_address, classes_address;
    uint32_t collections, classes; /* The low halves will do. */

    /* When we saw that they had happened. */
    uint64_t last_unloading, last_collection, collection_before;
};

void jvm_unloading_init(struct jvm_unloading *unloading, const struct jvm_runtime *runtime);

/* Call after reading what is in question. One system call. */
void jvm_unloading_look(struct jvm_unloading *unloading);

/* Whether a class that was in use at `time` may be gone. */
bool jvm_unloading_since(const struct jvm_unloading *unloading, uint64_t time);

/* Whether its successor may be gone too, so that the one before it could be back. */
bool jvm_unloading_twice_since(const struct jvm_unloading *unloading, uint64_t time);
