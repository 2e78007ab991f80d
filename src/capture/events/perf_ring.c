#include "capture/events/perf_ring.h"

#include <sys/mman.h>
#include <unistd.h>

bool perf_ring_map(struct perf_ring *ring, int event, size_t size, bool overwrites)
{
    size_t page = (size_t)getpagesize();
    size = MAX(size, page);
    void *start = mmap(NULL, page + size, overwrites ? PROT_READ : PROT_READ | PROT_WRITE,
                       MAP_SHARED, event, 0);
    if (start != MAP_FAILED)
        *ring = (struct perf_ring){start, (const uint8_t *)start + page, size};
    return start != MAP_FAILED;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    *ring = (struct perf_ring){0};
}

uint64_t perf_ring_head(const struct perf_ring *ring)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

struct perf_record perf_ring_record(const struct perf_ring *ring, uint64_t position,
                                    struct buffer *scratch)
{
    struct perf_record record;
    size_t start = position & (ring->size - 8);
    memcpy(&record.header, ring->data + start, sizeof record.header);
    size_t size = MIN(MAX(record.header.size, sizeof record.header), ring->size);
    record.header.size = (uint16_t)size;
    const uint8_t *bytes = ring->data + start;
    if (start + size > ring->size) {
        buffer_truncate(scratch, 0);
        buffer_add(scratch, bytes, ring->size - start);
        buffer_add(scratch, ring->data, start + size - ring->size);
        bytes = (const uint8_t *)scratch->data;
    }
    record.body = reader_over(bytes + sizeof record.header, size - sizeof record.header);
    return record;
}

bool perf_ring_peek(const struct perf_ring *ring, struct buffer *scratch,
                    struct perf_record *record)
{
    if (ring->control->data_tail >= perf_ring_head(ring))
        return false;
    *record = perf_ring_record(ring, ring->control->data_tail, scratch);
    return true;
}

void perf_ring_release(struct perf_ring *ring, const struct perf_record *record)
{
    __atomic_store_n(&ring->control->data_tail, ring->control->data_tail + record->header.size,
                     __ATOMIC_RELEASE);
}
