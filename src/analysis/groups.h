/* How a view divides among the values of the labels that --group-by names. */
#pragma once

#include "analysis/view.h"

struct aggregate;

struct group {
    labels_id labels; /* Of one of its samples. */
    stack_id frames;  /* KEY=VALUE, for each key. */
    uint64_t count;
    frame_id hottest; /* The function that most of its samples ended in. */
    uint64_t hottest_count;
};

/* The largest first. All zeroes is an empty one. */
struct groups {
    VECTOR(struct group) all;
};

/* The aggregate must keep labels. It finds none if nothing is grouped. */
void groups_find(struct groups *groups, struct aggregate *aggregate, struct view view);
void groups_deinit(struct groups *groups);
