/*
 * An address space that remembers what it has read, so that a walk over many small neighbouring
 * objects costs few system calls. What it gives is as old as the last block_cache_reset.
 */
#pragma once

#include "target/memory.h"

/* It refers to itself, so it stays where it is once it has been reset. */
struct block_cache {
    struct memory memory; /* Read through this. */
    const struct memory *source;
    size_t block_size, block_count;
    uint64_t *addresses; /* 0 where a slot is empty. */
    uint8_t *blocks;
};

/* Both are powers of two, and a block is at most MEMORY_PAGE. */
void block_cache_init(struct block_cache *cache, size_t block_size, size_t block_count);
void block_cache_deinit(struct block_cache *cache);

/* Forgets everything, and reads from `source` from now on. */
void block_cache_reset(struct block_cache *cache, const struct memory *source);
