/*
 * Charges the memory that a process gains to the stacks that touched it.
 *
 * The kernel's counters give the bytes, and samples only say whose they are. A gain waits for a
 * touch, a sample taken while its thread was faulting pages in, and goes to the nearest in time. So
 * a function that computes between another's allocations gets nothing.
 *
 * A stack's growth is the most that it held at once: regaining what it has released is none.
 */
#pragma once

#include "memory/holder.h"

struct growth {
    struct tables *tables;
    struct sink sink;
    struct gains *gains;
    uint64_t start;    /* Of the recording. */
    uint64_t interval; /* Between samples. */
    struct map touching_frames;
};

void growth_deinit(struct growth *growth);

enum touching {
    TOUCHING_NOTHING,
    TOUCHING_PAGES, /* It is faulting one in. */
    TOUCHING_TMPFS, /* It is writing to a file there. */
};

/* By the stack's kernel frames. */
enum touching growth_touching(struct growth *growth, stack_id stack);

void growth_add_touch(struct growth *growth, struct holder *holder, struct touch touch);

/* For a touch that is known to be a write to tmpfs. It accounts for shared memory. */
void growth_add_write(struct growth *growth, struct holder *holder, struct touch touch);

/* Any other sample of a thread that has faulted since its last. It bounds where the gain was. */
void growth_add_bystander(struct growth *growth, struct holder *holder, stack_id stack);

/* After each reading of the holder. With `is_last`, nothing waits for a later touch. */
void growth_charge(struct growth *growth, struct holder *holder, bool is_last);

/* The best guess at where its uncharged memory was touched, or 0. */
stack_id growth_guess(const struct holder *holder);

/* For each holder, before the tables are emptied. */
void growth_end_segment(struct growth *growth, struct holder *holder);
