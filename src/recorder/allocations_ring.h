/* The reading end of one program's ring. The job can write anything there, and cut the file. */
#pragma once

#include "alloc/format.h"

struct alloc_ring {
    int file;
    struct alloc_header *shared;
    uint64_t capacity; /* In words, as is `read`. */
    uint64_t read;
    struct alloc_header header; /* A copy: of its counters, as of the last alloc_ring_peek. */
    bool is_damaged;
};

/* Takes the file out of the folder, whether or not it is a ring. */
MUST_CHECK bool alloc_ring_init(struct alloc_ring *ring, int folder, const char *name,
                                uint64_t capacity);
void alloc_ring_deinit(struct alloc_ring *ring);

/* Whether its program has exited, died or called exec. Then all that it wrote is there. */
bool alloc_ring_has_ended(const struct alloc_ring *ring);

/*
 * Gives the writer back the words before `read`, and copies up to `room` of those that follow.
 * Returns how many. A damaged ring gives none, and is kept empty so that its writer never waits.
 */
size_t alloc_ring_peek(struct alloc_ring *ring, uint64_t *words, size_t room);
