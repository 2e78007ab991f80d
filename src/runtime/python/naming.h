/* Turns a walked stack into a stack of the profile. */
#pragma once

#include "runtime/python/codes.h"

#define MARKER_GC "<gc>"
#define MARKER_TRUNCATED "<truncated>"
#define MARKER_UNKNOWN "<unknown>"

/*
 * What a thread's last stack was named. The next mostly has the same callers, which then need no
 * lookup. All zeroes is an empty one.
 */
struct python_memo {
    VECTOR(struct python_memo_frame) frames; /* Root first. */
    uint64_t edition, code_generation;
};

void python_memo_deinit(struct python_memo *memo);

/* As python_codes_refresh, but passes over the callers that the interpreter vouches for. */
bool python_memo_refresh(struct python_memo *memo, struct python_codes *codes,
                         const struct python_stack *stack);

struct python_naming_request {
    struct python_codes *codes;
    struct tables *tables;
    stack_id root;
    /* Frames nearer the leaf than this many are not named if their code is in doubt. */
    size_t confirmed;
    struct python_memo *memo; /* If it did the refresh; else NULL. Its root is always the same. */
                              /* Optional: adds what goes above a frame that was entered from C. */
    stack_id (*before_entry)(void *context, stack_id node, const struct python_frame *entry);
    void *context;
    bool unnamed; /* Out: a frame was unknown for another reason than doubt. */
};

/*
 * Adds the frames of a refreshed stack below the root, with markers for a cut, a collection and
 * what cannot be named.
 */
stack_id python_name_stack(struct python_naming_request *request, const struct python_stack *stack);
