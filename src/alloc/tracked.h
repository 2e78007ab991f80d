/*
 * The addresses whose allocation was recorded. A table of counts in front of the set lets nearly
 * every other free pass with one load.
 */
#pragma once

#include "alloc/library.h"

enum {
    TRACKED_COUNTS = 1 << 20
};

#pragma GCC visibility push(hidden)

extern uint8_t tracked_counts[TRACKED_COUNTS];
extern uint64_t tracked_mask;

/* Neighbours in the heap are neighbours here, so the line is mostly in the cache. */
INLINE uint8_t *tracked_count_of(uint64_t address)
{
    return &tracked_counts[(address >> 6 ^ address >> 26) & tracked_mask];
}

/* Needs no lock. */
INLINE bool tracked_may_have(const void *block)
{
    return __builtin_expect(*tracked_count_of((uint64_t)block), 0);
}

/* Empties the set, which may have been left half changed. With `all`, it may have any address. */
void tracked_reset(bool all);

/* Fails if there is no memory. */
bool tracked_add(uint64_t address);

/* Whether it was there. */
bool tracked_remove(uint64_t address);

#pragma GCC visibility pop
