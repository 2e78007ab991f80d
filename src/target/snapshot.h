/*
 * A copy of the pages that a walk through another process needs, taken in one system call.
 *
 * A walk follows pointers, so it cannot name its pages beforehand; but it mostly needs those that
 * it needed last time. A plan remembers them. A page that the plan lacks is fetched when it is
 * asked for, and so belongs to a slightly later moment.
 */
#pragma once

#include "base/vector.h"
#include "target/memory.h"

enum {
    SNAPSHOT_PAGE_LIMIT = 512 /* Pages past this many are read, but not kept or planned. */
};

struct page_part {
    uint16_t start, end;
};

struct planned_page {
    uint64_t address;
    struct page_part part; /* Reading a cache line that the job writes makes the job wait for it. */
    uint32_t unused_walks;
};

/* All zeroes is an empty plan. */
struct snapshot_plan {
    VECTOR(struct planned_page) pages; /* By address. */
};

void snapshot_plan_deinit(struct snapshot_plan *plan);

struct snapshot;

struct snapshot *snapshot_create(void);
void snapshot_destroy(struct snapshot *snapshot);

/* Drops the last copy and copies the plan's pages. `memory` must last until the next call. */
void snapshot_take(struct snapshot *snapshot, const struct memory *memory,
                   const struct snapshot_plan *plan);

/*
 * Warms our CPU's caches for taking that plan, and keeps the last copy. It reads just one byte of
 * each page: the job would wait for every line that we read, which skews a sample taken next.
 */
void snapshot_rehearse(struct snapshot *snapshot, const struct memory *memory,
                       const struct snapshot_plan *plan);

/* The bytes at `address`, valid until the next call, or NULL. At most MEMORY_PAGE of them. */
const uint8_t *snapshot_view(struct snapshot *snapshot, uint64_t address, size_t length);

/* Adds the pages that were viewed to the plan that was taken, and drops those long unused. */
void snapshot_update_plan(const struct snapshot *snapshot, struct snapshot_plan *plan);
