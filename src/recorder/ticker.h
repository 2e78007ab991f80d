/*
 * When to sample. Time is cut into intervals, and each gets one tick at a random point in it: the
 * rate is exact, and no rhythm in the job can keep step with it. An interval that passes while we
 * are late is skipped, so being late never costs the job a burst of samples.
 */
#pragma once

#include "base/common.h"

struct ticker {
    uint64_t start, interval;
    uint64_t next; /* The first interval that has had no tick. */
    uint64_t random;
};

struct tick {
    uint64_t due;
    uint64_t skipped; /* Intervals since the last tick. */
};

struct ticker ticker_start(uint64_t now, uint64_t interval);
struct tick ticker_next(struct ticker *ticker, uint64_t now);

/* Any number will do for the first `*state`. */
uint64_t ticker_random(uint64_t *state);
