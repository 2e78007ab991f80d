#include "alloc/tracked.h"

#include "alloc/pages.h"

enum {
    FIRST_BITS = 9
};

uint8_t tracked_counts[TRACKED_COUNTS];
uint64_t tracked_mask;

/* Linear probing, at most half full. */
struct table {
    size_t count;
    unsigned bits;
    uint64_t slots[];
};

static struct table *table;

static size_t size_of(unsigned bits)
{
    return sizeof(struct table) + (sizeof(uint64_t) << bits);
}

static size_t home_of(const struct table *in, uint64_t address)
{
    return address * 0x9e3779b97f4a7c15U >> (64 - in->bits);
}

static size_t after(const struct table *in, size_t place)
{
    return (place + 1) & (((size_t)1 << in->bits) - 1);
}

static size_t place_of(const struct table *in, uint64_t address)
{
    size_t place = home_of(in, address);
    while (in->slots[place] && in->slots[place] != address)
        place = after(in, place);
    return place;
}

/* The pointer changes before the memory goes, since a fork can come between any two steps. */
static void replace_table(struct table *next)
{
    struct table *former = table;
    table = next;
    if (former)
        pages_release(former, size_of(former->bits));
}

void tracked_reset(bool all)
{
    replace_table(NULL);
    tracked_mask = all ? 0 : TRACKED_COUNTS - 1;
    pages_clear(tracked_counts, sizeof tracked_counts);
    tracked_counts[0] = all ? UINT8_MAX : 0;
}

static bool grow(void)
{
    unsigned bits = table ? table->bits + 1 : FIRST_BITS;
    struct table *larger = pages_allocate(size_of(bits));
    if (!larger)
        return false;
    larger->bits = bits;
    larger->count = table ? table->count : 0;
    for (size_t i = 0; table && i < (size_t)1 << table->bits; i++)
        if (table->slots[i])
            larger->slots[place_of(larger, table->slots[i])] = table->slots[i];
    replace_table(larger);
    return true;
}

bool tracked_add(uint64_t address)
{
    if ((!table || table->count >> (table->bits - 1)) && !grow())
        return false;
    uint64_t *slot = &table->slots[place_of(table, address)];
    if (*slot)
        return true;
    *slot = address;
    table->count++;
    /* A count that has reached the top stays there. */
    uint8_t *count = tracked_count_of(address);
    *count += *count < UINT8_MAX;
    return true;
}

bool tracked_remove(uint64_t address)
{
    size_t hole = table ? place_of(table, address) : 0;
    if (!table || !table->slots[hole])
        return false;
    size_t mask = ((size_t)1 << table->bits) - 1;
    for (size_t place = after(table, hole); table->slots[place]; place = after(table, place)) {
        if (((place - home_of(table, table->slots[place])) & mask) < ((place - hole) & mask))
            continue;
        table->slots[hole] = table->slots[place];
        hole = place;
    }
    table->slots[hole] = 0;
    table->count--;
    uint8_t *count = tracked_count_of(address);
    *count -= *count < UINT8_MAX;
    return true;
}
