#include "target/snapshot.h"

#include "base/heap.h"

/* A page costs a third as much in the plan as it does when missed, so keep it for a few walks. */
enum {
    UNUSED_WALK_LIMIT = 6
};

enum page_state {
    PAGE_UNREADABLE,
    PAGE_COPIED,
    PAGE_VIEWED
};

struct snapshot {
    const struct memory *memory;
    size_t planned; /* The first slots hold the plan's pages, by address; the misses follow. */
    size_t count;
    size_t recent; /* The slot of the last view. */
    uint64_t addresses[SNAPSHOT_PAGE_LIMIT + 1];
    uint8_t states[SNAPSHOT_PAGE_LIMIT + 1];
    struct memory_range ranges[SNAPSHOT_PAGE_LIMIT];
    uint8_t joined[MEMORY_PAGE];
    /* Resident only as far as it is used. The last slot is for pages past the limit. */
    uint8_t pages[SNAPSHOT_PAGE_LIMIT + 1][MEMORY_PAGE];
};

void snapshot_plan_deinit(struct snapshot_plan *plan)
{
    VECTOR_DEINIT(&plan->pages);
}

struct snapshot *snapshot_create(void)
{
    return heap_allocate(1, sizeof(struct snapshot));
}

void snapshot_destroy(struct snapshot *snapshot)
{
    free(snapshot);
}

void snapshot_take(struct snapshot *snapshot, const struct memory *memory,
                   const struct snapshot_plan *plan)
{
    snapshot->memory = memory;
    snapshot->planned = snapshot->count = plan->pages.count;
    snapshot->recent = 0;

    size_t range_count = 0;
    for (size_t slot = 0; slot < snapshot->count; slot++) {
        uint64_t address = snapshot->addresses[slot] = plan->pages.items[slot].address;
        if (slot && snapshot->addresses[slot - 1] + MEMORY_PAGE == address)
            snapshot->ranges[range_count - 1].length += MEMORY_PAGE;
        else
            snapshot->ranges[range_count++] =
                (struct memory_range){address, MEMORY_PAGE, snapshot->pages[slot], 0};
    }
    if (range_count)
        memory_gather(memory, snapshot->ranges, range_count);

    size_t slot = 0;
    for (size_t i = 0; i < range_count; i++)
        for (size_t at = 0; at < snapshot->ranges[i].length; at += MEMORY_PAGE)
            snapshot->states[slot++] =
                at + MEMORY_PAGE <= snapshot->ranges[i].copied ? PAGE_COPIED : PAGE_UNREADABLE;
}

/* Returns `count` if the page is not here. */
static size_t find_slot(const struct snapshot *snapshot, uint64_t page)
{
    size_t low = 0;
    size_t high = snapshot->planned;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (snapshot->addresses[middle] == page)
            return middle;
        if (snapshot->addresses[middle] < page)
            low = middle + 1;
        else
            high = middle;
    }
    size_t slot = snapshot->planned;
    while (slot < snapshot->count && snapshot->addresses[slot] != page)
        slot++;
    return slot;
}

static const uint8_t *view_page(struct snapshot *snapshot, uint64_t page)
{
    size_t slot = find_slot(snapshot, page);
    if (slot == snapshot->count) {
        slot = MIN(slot, SNAPSHOT_PAGE_LIMIT);
        snapshot->count = slot + 1;
        snapshot->addresses[slot] = page;
        snapshot->states[slot] = PAGE_UNREADABLE;
    }
    /* A planned page fails with an unmapped one before it in its range, so ask for it alone. */
    if (snapshot->states[slot] == PAGE_UNREADABLE &&
        !memory_read(snapshot->memory, page, snapshot->pages[slot], MEMORY_PAGE))
        return NULL;
    snapshot->states[slot] = PAGE_VIEWED;
    snapshot->recent = slot;
    return snapshot->pages[slot];
}

static const uint8_t *view_elsewhere(struct snapshot *snapshot, uint64_t address, size_t length)
{
    size_t offset = address % MEMORY_PAGE;
    const uint8_t *first = length <= MEMORY_PAGE ? view_page(snapshot, address - offset) : NULL;
    if (!first || offset + length <= MEMORY_PAGE)
        return first ? first + offset : NULL;

    size_t head = MEMORY_PAGE - offset;
    memcpy(snapshot->joined, first + offset, head);
    const uint8_t *second = view_page(snapshot, address + head);
    if (!second)
        return NULL;
    memcpy(snapshot->joined + head, second, length - head);
    return snapshot->joined;
}

const uint8_t *snapshot_view(struct snapshot *snapshot, uint64_t address, size_t length)
{
    size_t slot = snapshot->recent;
    uint64_t offset = address - snapshot->addresses[slot];
    if (slot < snapshot->count && snapshot->states[slot] == PAGE_VIEWED && offset < MEMORY_PAGE &&
        length <= MEMORY_PAGE - offset)
        return snapshot->pages[slot] + offset;
    return view_elsewhere(snapshot, address, length);
}

static int compare_pages(const void *left, const void *right)
{
    uint64_t one = ((const struct planned_page *)left)->address;
    uint64_t other = ((const struct planned_page *)right)->address;
    return (one > other) - (one < other);
}

void snapshot_update_plan(const struct snapshot *snapshot, struct snapshot_plan *plan)
{
    size_t kept = 0;
    for (size_t slot = 0; slot < snapshot->planned; slot++) {
        struct planned_page page = plan->pages.items[slot];
        page.unused_walks = snapshot->states[slot] == PAGE_VIEWED ? 0 : page.unused_walks + 1;
        if (snapshot->states[slot] != PAGE_UNREADABLE && page.unused_walks <= UNUSED_WALK_LIMIT)
            plan->pages.items[kept++] = page;
    }
    plan->pages.count = kept;

    for (size_t slot = snapshot->planned; slot < MIN(snapshot->count, SNAPSHOT_PAGE_LIMIT); slot++)
        if (snapshot->states[slot] == PAGE_VIEWED)
            VECTOR_PUSH(&plan->pages, (struct planned_page){snapshot->addresses[slot], 0});
    if (plan->pages.count > kept)
        qsort(plan->pages.items, plan->pages.count, sizeof *plan->pages.items, compare_pages);
}
