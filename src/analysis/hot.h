/* The functions that a view's samples were in. */
#pragma once

#include "analysis/aggregate.h"

struct hot_function {
    frame_id frame;        /* One of its frames. */
    uint32_t hottest_line; /* Where most of `self` was, or 0. */
    uint64_t self;         /* Samples that ended in it. */
    uint64_t total;        /* Samples with it on the stack, however many times. */
};

/* By `self`, then `total`, highest first. All zeroes is an empty one. */
struct hot_functions {
    VECTOR(struct hot_function) all;
};

void hot_functions_find(struct hot_functions *hot, const struct aggregate *aggregate,
                        struct view view);
/* The same with the time in native and kernel frames charged to the Python frame above them. */
void hot_functions_find_callers(struct hot_functions *hot, const struct aggregate *aggregate,
                                struct view view);

/* Drops the Python functions. */
void hot_functions_keep_native(struct hot_functions *hot, const struct tables *tables);

void hot_functions_deinit(struct hot_functions *hot);
