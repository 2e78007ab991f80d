#include "target/block_cache.h"

#include "base/heap.h"

enum {
    WAYS = 4, /* A block may be in any of this many slots. */
    LARGE_READ = 2 * MEMORY_PAGE,
};

void block_cache_init(struct block_cache *cache, size_t block_size, size_t block_count)
{
    *cache = (struct block_cache){.block_size = block_size, .block_count = MAX(block_count, WAYS)};
    cache->addresses = heap_allocate(cache->block_count, sizeof *cache->addresses);
    cache->blocks = heap_resize(NULL, cache->block_count, block_size);
}

void block_cache_deinit(struct block_cache *cache)
{
    free(cache->addresses);
    free(cache->blocks);
    *cache = (struct block_cache){0};
}

static const uint8_t *find_block(struct block_cache *cache, uint64_t address)
{
    uint64_t hash = address * 0x9e3779b97f4a7c15U;
    size_t first = (hash >> 40) & (cache->block_count - 1) & ~(size_t)(WAYS - 1);
    size_t slot = first;
    while (slot < first + WAYS && cache->addresses[slot] && cache->addresses[slot] != address)
        slot++;
    /* Evicting always the last keeps what was read first, which is what every lookup begins at. */
    slot = MIN(slot, first + WAYS - 1);
    uint8_t *block = cache->blocks + slot * cache->block_size;
    if (!address || cache->addresses[slot] != address) {
        bool read = memory_read(cache->source, address, block, cache->block_size);
        cache->addresses[slot] = read ? address : 0;
    }
    return cache->addresses[slot] ? block : NULL;
}

static void copy_range(struct block_cache *cache, struct memory_range *range)
{
    for (range->copied = 0; range->copied < range->length;) {
        uint64_t address = range->address + range->copied;
        size_t offset = address & (cache->block_size - 1);
        const uint8_t *block = find_block(cache, address - offset);
        if (!block)
            return;
        size_t length = MIN(cache->block_size - offset, range->length - range->copied);
        memcpy((uint8_t *)range->destination + range->copied, block + offset, length);
        range->copied += length;
    }
}

static int gather(void *context, struct memory_range *ranges, size_t count)
{
    struct block_cache *cache = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        if (range->length >= LARGE_READ)
            memory_gather(cache->source, range, 1);
        else
            copy_range(cache, range);
    }
    return 0;
}

void block_cache_reset(struct block_cache *cache, const struct memory *source)
{
    cache->memory = (struct memory){cache, gather};
    cache->source = source;
    memset(cache->addresses, 0, cache->block_count * sizeof *cache->addresses);
}
