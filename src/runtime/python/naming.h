/* Turns a walked stack into a stack of the profile. */
#pragma once

#include "runtime/python/codes.h"

#define MARKER_GC "<gc>"
#define MARKER_TRUNCATED "<truncated>"
#define MARKER_UNKNOWN "<unknown>"

/*
 * Adds the frames of a refreshed stack below `root`, with markers for a cut, a collection and what
 * cannot be named. Frames nearer the leaf than the `confirmed` outermost ones are not named if
 * their code is in doubt. `*unnamed` tells whether the other kind of unknown frame was met.
 */
stack_id python_name_stack(struct python_codes *codes, struct tables *tables, stack_id root,
                           const struct python_stack *stack, size_t confirmed, bool *unnamed);
