/* Decides when an amount that is read often is worth a counter record. */
#pragma once

#include "base/common.h"

/* All zeroes is one that has not been written. */
struct level {
    int64_t written, peak;
    uint64_t written_at;
};

/*
 * Whether to write `bytes`, which is then taken as done. A new peak is written at once, a clear
 * change after `spacing`, and a slight one later. With a `spacing` of 0, any change is.
 */
bool level_is_due(struct level *level, int64_t bytes, uint64_t now, uint64_t spacing);
