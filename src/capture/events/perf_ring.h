/* The memory into which the kernel writes a perf event's records. */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "base/reader.h"

/* All zeroes is one that is not mapped. */
struct perf_ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
};

struct perf_record {
    struct perf_event_header header;
    struct reader body;
};

/*
 * `size` is a power of two, and is raised to a page. With `overwrites`, for an event that writes
 * backward, new records replace old ones. It counts as locked memory. Failure leaves errno set.
 */
bool perf_ring_map(struct perf_ring *ring, int event, size_t size, bool overwrites);
void perf_ring_unmap(struct perf_ring *ring);

/* Where the next record will go; for one that writes backward, where the newest is. */
uint64_t perf_ring_head(const struct perf_ring *ring);

/* The record at `position`, which is joined in `scratch` if it wraps around. */
struct perf_record perf_ring_record(const struct perf_ring *ring, uint64_t position,
                                    struct buffer *scratch);

/* The oldest record that has not been released. Fails if there is none. */
bool perf_ring_peek(const struct perf_ring *ring, struct buffer *scratch,
                    struct perf_record *record);
void perf_ring_release(struct perf_ring *ring, const struct perf_record *record);
