/* How held memory has risen lately, and so how much more could come before we next get to write. */
#pragma once

#include "base/common.h"

enum {
    CLIMB_MARKS = 24
};

struct climb_marks {
    struct climb_mark {
        uint64_t time;
        int64_t level;
    } all[CLIMB_MARKS];
    size_t count; /* Ever made. */
};

/* All zeroes is an empty one. */
struct climb {
    struct climb_marks close, far;
    struct climb_mark last;
};

void climb_add(struct climb *climb, uint64_t now, int64_t level);

/* The net rise over about the last `span`, of up to two seconds. 0 for a fall. */
int64_t climb_rise(const struct climb *climb, uint64_t span);

/* Bytes a second, or 0 if it has not risen to speak of. */
int64_t climb_rate(const struct climb *climb);

/* What a burst that is under way, or the next of a regular series of steps, may add unseen. */
int64_t climb_reach(const struct climb *climb);
