/*
 * Finds a stack by its parent and frame. Stacks are most of a profile, so unlike a `struct map`
 * this keeps only ids, and reads the keys from the nodes.
 */
#pragma once

#include "base/common.h"

struct stack_node {
    uint32_t parent; /* A stack_id: the callers. */
    uint32_t frame;  /* A frame_id: the leaf. */
};

/* All zeroes is an empty one. It may be emptied at any time, and fills again on its next use. */
struct stack_index {
    uint32_t *slots;
    size_t capacity; /* Zero or a power of two. */
    size_t used;
};

void stack_index_deinit(struct stack_index *index);

/*
 * The id of `node` among `nodes`, not counting the first; or `count`, for the caller to append. Its
 * parent must be among them.
 */
uint32_t stack_index_intern(struct stack_index *index, const struct stack_node *nodes, size_t count,
                            struct stack_node node);
