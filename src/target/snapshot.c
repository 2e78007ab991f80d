#include "target/snapshot.h"

#include "base/heap.h"

enum {
    /* A page costs a third as much in the plan as it does when missed, so it stays a few walks. */
    UNUSED_WALK_LIMIT = 6,
    CACHE_LINE = 64,
};

struct slot {
    uint64_t address;
    struct page_part copied, viewed; /* Empty while `end` is 0. */
};

struct snapshot {
    const struct memory *memory;
    size_t planned; /* The first slots hold the plan's pages, by address; the misses follow. */
    size_t count;
    size_t recent; /* The slot of the last view. */
    struct slot slots[SNAPSHOT_PAGE_LIMIT + 1];
    struct memory_range ranges[SNAPSHOT_PAGE_LIMIT];
    uint8_t joined[MEMORY_PAGE];
    /* Resident only as far as it is used. The last one is for pages past the limit. */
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
    snapshot->slots[0] = (struct slot){0};

    size_t range_count = 0;
    struct memory_range *range = NULL;
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct planned_page *page = &plan->pages.items[i];
        snapshot->slots[i] = (struct slot){page->address, page->part};
        if (!i || page[-1].address + MEMORY_PAGE != page->address) {
            range = &snapshot->ranges[range_count++];
            range->address = page->address + page->part.start;
            range->destination = snapshot->pages[i] + page->part.start;
        }
        range->length = page->address + page->part.end - range->address;
    }
    if (range_count)
        memory_gather(memory, snapshot->ranges, range_count);

    range = snapshot->ranges;
    for (struct slot *slot = snapshot->slots; slot < snapshot->slots + snapshot->count; slot++) {
        range += slot->address >= range->address + range->length;
        if (slot->address + slot->copied.end > range->address + range->copied)
            slot->copied = (struct page_part){0};
    }
}

void snapshot_rehearse(struct snapshot *snapshot, const struct memory *memory,
                       const struct snapshot_plan *plan)
{
    snapshot->memory = memory;
    for (size_t i = 0; i < plan->pages.count; i++)
        snapshot->ranges[i] = (struct memory_range){plan->pages.items[i].address + MEMORY_PAGE - 1,
                                                    1, snapshot->joined, 0};
    memory_gather(memory, snapshot->ranges, plan->pages.count);
}

/* Returns `count` if the page is not here. */
static size_t find_slot(const struct snapshot *snapshot, uint64_t page)
{
    size_t low = 0;
    size_t high = snapshot->planned;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (snapshot->slots[middle].address == page)
            return middle;
        if (snapshot->slots[middle].address < page)
            low = middle + 1;
        else
            high = middle;
    }
    size_t index = snapshot->planned;
    while (index < snapshot->count && snapshot->slots[index].address != page)
        index++;
    return index;
}

static struct page_part widen(struct page_part part, size_t start, size_t end)
{
    return (struct page_part){(uint16_t)(part.end ? MIN(part.start, start) : start),
                              (uint16_t)MAX(part.end, end)};
}

/* What was copied already stays as it is. */
static bool fetch_rest(struct snapshot *snapshot, size_t index)
{
    struct slot *slot = &snapshot->slots[index];
    uint8_t *page = snapshot->pages[index];
    struct memory_range rest[] = {
        {slot->address + slot->copied.end, MEMORY_PAGE - slot->copied.end, page + slot->copied.end,
         0},
        {slot->address, slot->copied.start, page, 0},
    };
    if (slot->address)
        memory_gather(snapshot->memory, rest, slot->copied.start ? 2 : 1);
    if (rest[0].copied < rest[0].length || rest[1].copied < rest[1].length)
        return false;
    slot->copied = (struct page_part){0, MEMORY_PAGE};
    return true;
}

/* The bytes lie within one page. */
static const uint8_t *view_in_page(struct snapshot *snapshot, uint64_t address, size_t length)
{
    size_t start = address % MEMORY_PAGE;
    size_t index = snapshot->recent;
    if (!snapshot->count || snapshot->slots[index].address != address - start) {
        index = find_slot(snapshot, address - start);
        if (index == snapshot->count) {
            index = MIN(index, SNAPSHOT_PAGE_LIMIT);
            snapshot->count = index + 1;
            snapshot->slots[index] = (struct slot){.address = address - start};
        }
        snapshot->recent = index;
    }
    struct slot *slot = &snapshot->slots[index];
    if ((start < slot->copied.start || start + length > slot->copied.end) &&
        !fetch_rest(snapshot, index))
        return NULL;
    slot->viewed = widen(slot->viewed, start, start + length);
    return snapshot->pages[index] + start;
}

__attribute__((noinline)) static const uint8_t *view_anywhere(struct snapshot *snapshot,
                                                              uint64_t address, size_t length)
{
    size_t head = MEMORY_PAGE - address % MEMORY_PAGE;
    if (length <= head)
        return view_in_page(snapshot, address, length);

    const uint8_t *part = length <= MEMORY_PAGE ? view_in_page(snapshot, address, head) : NULL;
    if (!part)
        return NULL;
    memcpy(snapshot->joined, part, head);
    part = view_in_page(snapshot, address + head, length - head);
    if (!part)
        return NULL;
    memcpy(snapshot->joined + head, part, length - head);
    return snapshot->joined;
}

/* Frames lie side by side, so most views are of the page that was viewed last. */
const uint8_t *snapshot_view(struct snapshot *snapshot, uint64_t address, size_t length)
{
    struct slot *slot = &snapshot->slots[snapshot->recent];
    uint64_t start = address - slot->address;
    if (!slot->viewed.end || start < slot->copied.start || start >= slot->copied.end ||
        length > slot->copied.end - start)
        return view_anywhere(snapshot, address, length);
    if (start < slot->viewed.start)
        slot->viewed.start = (uint16_t)start;
    if (start + length > slot->viewed.end)
        slot->viewed.end = (uint16_t)(start + length);
    return snapshot->pages[snapshot->recent] + start;
}

static int compare_pages(const void *left, const void *right)
{
    uint64_t one = ((const struct planned_page *)left)->address;
    uint64_t other = ((const struct planned_page *)right)->address;
    return (one > other) - (one < other);
}

static struct page_part add_viewed(struct page_part part, const struct slot *slot)
{
    return widen(part, (size_t)slot->viewed.start / CACHE_LINE * CACHE_LINE,
                 ((size_t)slot->viewed.end + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
}

void snapshot_update_plan(const struct snapshot *snapshot, struct snapshot_plan *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < snapshot->planned; i++) {
        const struct slot *slot = &snapshot->slots[i];
        struct planned_page page = plan->pages.items[i];
        page.unused_walks = slot->viewed.end ? 0 : page.unused_walks + 1;
        if (slot->viewed.end)
            page.part = add_viewed(page.part, slot);
        if (slot->copied.end && page.unused_walks <= UNUSED_WALK_LIMIT)
            plan->pages.items[kept++] = page;
    }
    plan->pages.count = kept;

    for (size_t i = snapshot->planned; i < MIN(snapshot->count, SNAPSHOT_PAGE_LIMIT); i++) {
        const struct slot *slot = &snapshot->slots[i];
        if (slot->viewed.end)
            VECTOR_PUSH(
                &plan->pages,
                (struct planned_page){slot->address, add_viewed((struct page_part){0}, slot), 0});
    }
    if (plan->pages.count > kept)
        qsort(plan->pages.items, plan->pages.count, sizeof *plan->pages.items, compare_pages);
}
