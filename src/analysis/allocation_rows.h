/* The allocations of one view, broken down by where they were made, by size or by allocator. */
#pragma once

#include "analysis/allocation_views.h"

struct allocation_row {
    struct allocation_sum sum;
    /* What the row does not stand for is 0. */
    frame_id frame; /* The innermost Python or Java frame, or else the leaf; 0 for no frames. */
    labels_id labels;
    uint32_t size_class;
    const char *allocator; /* Or NULL. */
};

enum allocation_key {
    ALLOCATIONS_BY_LINE,
    ALLOCATIONS_BY_LINE_AND_LABELS,
    ALLOCATIONS_BY_ALLOCATOR,
    ALLOCATIONS_BY_SIZE, /* These come in order of size, and the others by their amount. */
};

/* All zeroes is an empty one. */
struct allocation_rows {
    VECTOR(struct allocation_row) all;
};

/* `view` is one of allocations. */
void allocation_rows_find(struct allocation_rows *rows, const struct allocation_views *allocations,
                          const struct tables *tables, struct view view, enum allocation_key key);
void allocation_rows_deinit(struct allocation_rows *rows);

/* Its bytes or its count, as the view weighs it. */
uint64_t allocation_amount(struct allocation_sum sum, struct view view);
