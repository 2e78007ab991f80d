/* The live blocks of one process, by address. */
#pragma once

#include "base/common.h"

struct block {
    uint64_t address; /* 0 in an empty slot. */
    uint64_t serial;  /* Its place among the process's allocations, from 1. */
    uint64_t bytes;   /* These two are what it stands for. */
    uint32_t count;
    uint32_t site;
};

/* All zeroes is an empty one. Users may read the slots. */
struct blocks {
    struct block *slots;
    size_t capacity; /* Zero or a power of two. */
    size_t count;
};

void blocks_deinit(struct blocks *blocks);
void blocks_prefetch(const struct blocks *blocks, uint64_t address);

/* The slot for that address, which the caller must fill. If it is not empty, it was taken. */
struct block *blocks_claim(struct blocks *blocks, uint64_t address);

/* Removes the block at that address. False if there is none. */
bool blocks_take(struct blocks *blocks, uint64_t address, struct block *block);

/* Gives back the room that is no longer needed. */
void blocks_trim(struct blocks *blocks);
