#include "recorder/allocations_ring.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scope.h"
#include "runtime/native/fault_guard.h"

static size_t size_of(const struct alloc_ring *ring)
{
    return ALLOC_HEADER_SIZE + ring->capacity * sizeof(uint64_t);
}

bool alloc_ring_init(struct alloc_ring *ring, int folder, const char *name, uint64_t capacity)
{
    *ring = (struct alloc_ring){
        openat(folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY),
        .capacity = capacity};
    unlinkat(folder, name, 0);
    struct stat status;
    if (fstat(ring->file, &status) != 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size != size_of(ring) ||
        pread(ring->file, &ring->header, sizeof ring->header, 0) != sizeof ring->header ||
        ring->header.magic != ALLOC_MAGIC || ring->header.pid <= 0)
        return false;
    ring->header.command_length = MIN(ring->header.command_length, ALLOC_COMMAND_SIZE);
    void *mapped = mmap(NULL, size_of(ring), PROT_READ | PROT_WRITE, MAP_SHARED, ring->file, 0);
    ring->shared = mapped == MAP_FAILED ? NULL : mapped;
    return ring->shared;
}

void alloc_ring_deinit(struct alloc_ring *ring)
{
    if (ring->shared)
        munmap(ring->shared, size_of(ring));
    ring->shared = NULL;
    scope_close(&ring->file);
}

bool alloc_ring_has_ended(const struct alloc_ring *ring)
{
    return flock(ring->file, LOCK_SH | LOCK_NB) == 0;
}

struct peek {
    struct alloc_ring *ring;
    uint64_t *words;
    size_t count;
};

static void copy_out(void *context)
{
    struct peek *peek = context;
    struct alloc_ring *ring = peek->ring;
    struct alloc_header *shared = ring->shared;
    uint64_t written = atomic_load_explicit(&shared->written, memory_order_acquire);
    ring->is_damaged |= written - ring->read > ring->capacity;
    if (ring->is_damaged)
        ring->read = written;
    atomic_store_explicit(&shared->read, ring->read, memory_order_release);
    atomic_init(&ring->header.written, written);
    atomic_init(&ring->header.lost, shared->lost);
    atomic_init(&ring->header.executing, shared->executing);

    const uint64_t *words = (const uint64_t *)((const char *)shared + ALLOC_HEADER_SIZE);
    size_t start = ring->read % ring->capacity;
    peek->count = MIN(peek->count, written - ring->read);
    size_t before_wrap = MIN(peek->count, ring->capacity - start);
    memcpy(peek->words, words + start, before_wrap * sizeof *words);
    memcpy(peek->words + before_wrap, words, (peek->count - before_wrap) * sizeof *words);
}

size_t alloc_ring_peek(struct alloc_ring *ring, uint64_t *words, size_t room)
{
    struct peek peek = {ring, words, room};
    ring->is_damaged |= !fault_guard_run(copy_out, &peek);
    return ring->is_damaged ? 0 : peek.count;
}
