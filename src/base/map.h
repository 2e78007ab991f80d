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

/* One key from two 32-bit ids. */
uint64_t map_key(uint32_t high, uint32_t low);
