/*
 * Reads objects in the Java heap. A collector may move them meanwhile, so each step checks the
 * class that it finds, and any read may fail and succeed later. An object of 0 is null, or could
 * not be read; all of these accept that.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "runtime/jvm/runtime.h"

/* All zeroes but `runtime` is a valid start. */
struct jvm_objects {
    const struct jvm_runtime *runtime;
    struct map offsets; /* By the hash of a class and a field's name. */
};

void jvm_objects_deinit(struct jvm_objects *objects);

/* The object that a full-sized reference refers to, as the JVM's own structures have them. */
uint64_t jvm_object_at(const struct jvm_objects *objects, uint64_t address);

/* The object in the field of that name. */
uint64_t jvm_object_field(struct jvm_objects *objects, uint64_t object, const char *name);

/* The field of `size` bytes, or 0. */
uint64_t jvm_object_number(struct jvm_objects *objects, uint64_t object, const char *name,
                           size_t size);

/* Appends a String as UTF-8, or as much of it as a name can be. */
bool jvm_object_string(struct jvm_objects *objects, uint64_t string, struct buffer *out);
