/* A frame's arguments, local variables and the variables that it shares with other functions. */
#pragma once

#include "base/vector.h"
#include "runtime/python/objects.h"
#include "runtime/python/walker.h"

struct python_local {
    char *name, *value; /* Owned. */
    uint64_t address;   /* The value's id(), or 0 for an int that is no object. */
    bool argument;
};

/* All zeroes is an empty list. */
typedef VECTOR(struct python_local) python_local_list;

void python_locals_deinit(python_local_list *locals);

/*
 * Appends the variables that are bound, arguments first, with values of about `limit` characters
 * at most. One that is bound anew while it is being read gets PYTHON_VALUE_UNKNOWN.
 */
void python_locals_read(const struct python_objects *objects, const struct python_frame *frame,
                        size_t limit, python_local_list *locals);

/*
 * For a frame that may have run meanwhile, where a variable can come back to the same address with
 * another object: keeps only the values that a second reading bears out. Reset `objects` first.
 */
void python_locals_confirm(const struct python_objects *objects, const struct python_frame *frame,
                           size_t limit, python_local_list *locals);
