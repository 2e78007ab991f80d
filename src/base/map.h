/* A hash map from 64-bit keys to non-zero 32-bit values. All zeroes is an empty one. */
#pragma once

#include "base/common.h"

struct map {
    struct map_slot *slots;
    size_t capacity; /* Zero or a power of two. */
    size_t count;
};

void map_deinit(struct map *map);
void map_clear(struct map *map);

/* The key's value, or 0 if it has none. */
uint32_t map_get(const struct map *map, uint64_t key);
void map_set(struct map *map, uint64_t key, uint32_t value);

/*
 * Where a key belongs in a table of `capacity` slots, a power of two from 2 on. The job chooses
 * many keys, but cannot make them all collide, since it does not know the table's address.
 */
static inline size_t map_home(uint64_t key, const void *table, size_t capacity)
{
    const uint64_t golden = 0x9e3779b97f4a7c15U;
    return (key ^ (uintptr_t)table * golden) * golden >> __builtin_clzll(capacity - 1);
}

/* One key from two 32-bit ids. */
uint64_t map_key(uint32_t high, uint32_t low);
