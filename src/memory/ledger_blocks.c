#include "memory/ledger_blocks.h"

#include <sys/mman.h>

#include "base/heap.h"
#include "base/map.h"

#define HUGE_PAGE (2 * MIB)

enum {
    LEAST_CAPACITY = 256,
    NEIGHBOURHOOD_BITS = 8,
    GRAIN_BITS = 5,
};

void blocks_deinit(struct blocks *blocks)
{
    free(blocks->slots);
    *blocks = (struct blocks){0};
}

/* Blocks made one after another are mostly neighbours. Keeping them so saves a cache miss each. */
static size_t home_of(const struct blocks *blocks, uint64_t address)
{
    size_t home = map_home(address >> NEIGHBOURHOOD_BITS, blocks->slots, blocks->capacity);
    uint64_t within = (address & ((1U << NEIGHBOURHOOD_BITS) - 1)) >> GRAIN_BITS;
    return (home + within) & (blocks->capacity - 1);
}

void blocks_prefetch(const struct blocks *blocks, uint64_t address)
{
    if (blocks->capacity)
        __builtin_prefetch(&blocks->slots[home_of(blocks, address)]);
}

static struct block *find_slot(const struct blocks *blocks, uint64_t address)
{
    size_t index = home_of(blocks, address);
    while (blocks->slots[index].address && blocks->slots[index].address != address)
        index = (index + 1) & (blocks->capacity - 1);
    return &blocks->slots[index];
}

static void resize(struct blocks *blocks, size_t capacity)
{
    struct blocks old = *blocks;
    blocks->capacity = capacity;
    blocks->slots = heap_allocate(capacity, sizeof *blocks->slots);
    /* All of it will be touched, in no order, and the faults would cost more than the work. */
    size_t size = capacity * sizeof *blocks->slots;
    size_t skipped = -(uintptr_t)blocks->slots % HUGE_PAGE;
    if (size >= 2 * HUGE_PAGE)
        madvise((char *)blocks->slots + skipped, size - HUGE_PAGE, MADV_HUGEPAGE);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].address)
            *find_slot(blocks, old.slots[i].address) = old.slots[i];
    free(old.slots);
}

struct block *blocks_claim(struct blocks *blocks, uint64_t address)
{
    if (blocks->count * 8 >= blocks->capacity * 5)
        resize(blocks, MAX(blocks->capacity * 2, LEAST_CAPACITY));
    struct block *slot = find_slot(blocks, address);
    blocks->count += !slot->address;
    return slot;
}

bool blocks_take(struct blocks *blocks, uint64_t address, struct block *block)
{
    struct block *slot = blocks->count ? find_slot(blocks, address) : NULL;
    if (!slot || !slot->address)
        return false;
    *block = *slot;
    blocks->count--;
    /* Those that were pushed past the hole move into it, so that no search ends early. */
    size_t mask = blocks->capacity - 1;
    size_t hole = (size_t)(slot - blocks->slots);
    for (size_t next = (hole + 1) & mask; blocks->slots[next].address; next = (next + 1) & mask) {
        size_t pushed = (next - home_of(blocks, blocks->slots[next].address)) & mask;
        if (pushed >= ((next - hole) & mask)) {
            blocks->slots[hole] = blocks->slots[next];
            hole = next;
        }
    }
    blocks->slots[hole].address = 0;
    return true;
}

void blocks_trim(struct blocks *blocks)
{
    size_t capacity = blocks->capacity;
    while (capacity > LEAST_CAPACITY && blocks->count * 16 < capacity)
        capacity /= 2;
    if (capacity != blocks->capacity)
        resize(blocks, capacity);
}
