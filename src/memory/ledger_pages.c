/*
 * Tells reserved memory from resident memory, by the page maps of large blocks.
 *
 * Every block is untouched when it is new, and that is often the moment of the peak. So what counts
 * is whether a page is ever touched: later looks take back what earlier ones have said.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "memory/ledger_parts.h"

enum {
    WHOLE_PAGES = 1024, /* A block of up to this many is read whole, and a larger one sampled. */
    WINDOWS = 128,
    WINDOW_PAGES = WHOLE_PAGES / WINDOWS,
};

/* A read takes a microsecond or two, so these keep them all below 1% of a CPU. */
#define READ_PRICE (250 * MICROSECOND)
#define SAVINGS SECOND

#define SHORTEST_WAIT (5 * MILLISECOND)
#define LONGEST_WAIT (200 * MILLISECOND)

/* Until a block has lain still this long, it may be being filled as fast as any machine can. */
#define SETTLING_TIME (100 * MILLISECOND)
#define FILL_RATE 16 /* Bytes a nanosecond. */
#define LEAST_DOUBT (64 * MIB)

#define PRESENT_OR_SWAPPED (3ULL << 62)

static void bury(void *context, const struct span *piece)
{
    struct ledger_process *process = context;
    struct span dead = *piece;
    dead.died_at = process->serial;
    if (dead.untouched || dead.written)
        VECTOR_PUSH(&process->dead_watches, dead);
}

void pages_unwatch(struct ledger_process *process, uint64_t start, uint64_t end)
{
    spans_cut(&process->watches, start, end, bury, process);
}

void pages_watch(struct ledger_process *process, const struct block *block, uint64_t size)
{
    pages_unwatch(process, block->address, block->address + size);
    spans_insert(&process->watches, (struct span){*block, block->address + size});
}

uint64_t pages_untouched(const struct span *watch, uint64_t now)
{
    if (watch->last_look - watch->still_since >= SETTLING_TIME)
        return watch->untouched;
    uint64_t doubt = LEAST_DOUBT + FILL_RATE * (MAX(now, watch->last_look) - watch->last_look);
    return watch->untouched - MIN(doubt, watch->untouched);
}

static bool measure(struct ledger *ledger, int page_map, const struct span *watch,
                    uint64_t *untouched)
{
    uint64_t page_size = (uint64_t)getpagesize();
    uint64_t first = watch->block.address / page_size;
    uint64_t pages = (watch->end - 1) / page_size + 1 - first;
    size_t windows = pages > WHOLE_PAGES ? WINDOWS : 1;
    size_t length = pages > WHOLE_PAGES ? WINDOW_PAGES : pages;
    uint64_t entries[WHOLE_PAGES];
    uint64_t absent = 0;
    ledger->reads_paid_until += READ_PRICE * (windows + length / WINDOWS);
    for (size_t i = 0; i < windows; i++) {
        uint64_t middle = first + pages * (2 * i + 1) / (2 * windows);
        ssize_t size = (ssize_t)(length * sizeof *entries);
        if (pread(page_map, entries, (size_t)size,
                  (off_t)((middle - length / 2) * sizeof *entries)) != size)
            return false;
        for (size_t page = 0; page < length; page++)
            absent += !(entries[page] & PRESENT_OR_SWAPPED);
    }
    *untouched = (uint64_t)((__uint128_t)watch->block.bytes * absent / MAX(windows * length, 1));
    return true;
}

static void take_look(struct span *watch, uint64_t untouched, uint64_t now)
{
    /* Pages that have gone again were touched, or their block's free is still on its way to us. */
    if (watch->wait)
        untouched = MIN(untouched, watch->untouched);
    bool is_still = watch->is_seen && untouched >= watch->untouched;
    watch->still_since = is_still ? watch->still_since : now;
    watch->untouched = untouched;
    watch->is_seen = true;
    watch->last_look = now;
    watch->wait = is_still ? MIN(2 * watch->wait + SHORTEST_WAIT, LONGEST_WAIT) : SHORTEST_WAIT;
}

void pages_look(struct ledger_process *process, uint64_t now)
{
    struct ledger *ledger = process->ledger;
    for (size_t i = process->dead_watches.count;
         i && !process->dead_watches.items[i - 1].found_dead; i--)
        process->dead_watches.items[i - 1].found_dead = now;
    ledger->reads_paid_until = MAX(ledger->reads_paid_until, now);
    SCOPED_CLOSE int page_map = -1;
    for (size_t left = process->watches.count; left && ledger->reads_paid_until < now + SAVINGS;
         left--) {
        struct span *watch =
            &process->watches.items[process->next_watch++ % process->watches.count];
        if ((watch->is_seen && !watch->untouched) || now < watch->last_look + watch->wait)
            continue;
        if (page_map < 0) {
            SCOPED_FREE char *path = heap_format("/proc/%d/pagemap", process->pid);
            page_map = open(path, O_RDONLY | O_CLOEXEC);
        }
        uint64_t untouched = 0;
        if (page_map < 0 || !measure(ledger, page_map, watch, &untouched))
            return;
        take_look(watch, untouched, now);
    }
}
