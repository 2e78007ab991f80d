/* The stacks of a view as they are shown: merged, sorted, and under their process and thread. */
#pragma once

#include "analysis/aggregate.h"
#include "analysis/frames.h"

struct call_tree_shape {
    struct view view;
    bool threads; /* These two need an aggregate that keeps labels. */
    bool processes;
    bool full_filenames;
    enum line_detail lines;
};

struct call_node {
    frame_id frame;
    uint32_t depth;
};

/*
 * Node 0 is the root, at depth 0 and with no frame. A node is followed by all its descendants, and
 * siblings come in order of name. All zeroes is a tree that has not been built.
 */
struct call_tree {
    VECTOR(struct call_node) nodes;
    uint32_t *leaves; /* By tally: its node, or 0 if it is not in the view. */
    uint32_t depth;   /* Of the deepest node. */
};

/* Adds the frames for processes and threads to the aggregate's tables. */
void call_tree_build(struct call_tree *tree, struct aggregate *aggregate,
                     struct call_tree_shape shape);
void call_tree_deinit(struct call_tree *tree);

/* By node: the samples of `view` that end there. The caller frees it. */
uint64_t *call_tree_count(const struct call_tree *tree, const struct aggregate *aggregate,
                          struct view view);

/* Adds to each node's count those of its descendants. */
void call_tree_accumulate(const struct call_tree *tree, uint64_t *counts);
