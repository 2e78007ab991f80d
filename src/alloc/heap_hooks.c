/* malloc and its kin, and mmap. */
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "alloc/hooks.h"
#include "alloc/tracker.h"

/* The loader copes with a failure of the one allocation that it makes while we resolve. */
#define RESOLVED(name) (LIKELY(real_##name) || (hooks_resolve() && real_##name))

static __typeof__(malloc) *real_malloc;
static __typeof__(calloc) *real_calloc;
static __typeof__(realloc) *real_realloc;
static __typeof__(posix_memalign) *real_posix_memalign;
static __typeof__(aligned_alloc) *real_aligned_alloc;
static __typeof__(memalign) *real_memalign;
static __typeof__(valloc) *real_valloc;
static __typeof__(valloc) *real_pvalloc;
static __typeof__(mmap) *real_mmap;
static __typeof__(munmap) *real_munmap;
static __typeof__(mremap) *real_mremap;

static void first_free(void *block);
static __typeof__(free) *real_free = first_free;

static void first_free(void *block)
{
    if (block && hooks_resolve())
        real_free(block);
}

static __attribute__((noinline)) void *tracked_malloc(size_t size)
{
    return RESOLVED(malloc) ? tracker_allocate(real_malloc(size), size, ALLOC_MALLOC) : NULL;
}

/* A thread has no budget, and is in no other hook, until malloc has been resolved. */
static void *hook_malloc(size_t size)
{
    return this_thread.nesting || tracker_passes(size) ? real_malloc(size) : tracked_malloc(size);
}

static __attribute__((noinline)) void tracked_free(void *block)
{
    tracker_free(block);
    real_free(block);
}

static void hook_free(void *block)
{
    if (tracked_may_have(block))
        tracked_free(block);
    else
        real_free(block);
}

static void *hook_calloc(size_t count, size_t size)
{
    return RESOLVED(calloc) ? TRACKED_CALL(real_calloc(count, size), count * size, ALLOC_CALLOC)
                            : NULL;
}

static void *hook_realloc(void *block, size_t size)
{
    if (tracked_may_have(block))
        tracker_free(block);
    if (!RESOLVED(realloc))
        return NULL;
    /* It may be moving the table through which Python would look for this thread's state. */
    if (image_has(&hooks_loader, __builtin_return_address(0)))
        return real_realloc(block, size);
    return TRACKED_CALL(real_realloc(block, size), size, ALLOC_REALLOC);
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = ENOMEM;
    if (RESOLVED(posix_memalign))
        (void)TRACKED_CALL((failure = real_posix_memalign(block, alignment, size)) ? NULL : *block,
                           size, ALLOC_ALIGNED);
    return failure;
}

#define ALIGNED_CALL(name, ...)                                                                    \
    (RESOLVED(name) ? TRACKED_CALL(real_##name(__VA_ARGS__), size, ALLOC_ALIGNED) : NULL)

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    return ALIGNED_CALL(aligned_alloc, alignment, size);
}

static void *hook_memalign(size_t alignment, size_t size)
{
    return ALIGNED_CALL(memalign, alignment, size);
}

static void *hook_valloc(size_t size)
{
    return ALIGNED_CALL(valloc, size);
}

static void *hook_pvalloc(size_t size)
{
    return ALIGNED_CALL(pvalloc, size);
}

/* What an allocator maps is counted as it hands it out. */
static void *hook_mmap(void *wish, size_t length, int protection, int flags, int file, off_t offset)
{
    if (!RESOLVED(mmap))
        return (void *)syscall(SYS_mmap, wish, length, protection, flags, file, offset);
    void *address = real_mmap(wish, length, protection, flags, file, offset);
    if (address != MAP_FAILED)
        tracker_map(address, length,
                    flags & MAP_ANONYMOUS && !hooks_in_other_allocator(__builtin_return_address(0)),
                    flags & MAP_FIXED);
    return address;
}

static int hook_munmap(void *address, size_t length)
{
    if (!RESOLVED(munmap))
        return (int)syscall(SYS_munmap, address, length);
    tracker_unmap(address, length);
    return real_munmap(address, length);
}

static void *hook_mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
    const int keeps_old_range = 4; /* MREMAP_DONTUNMAP, which takes an address too. */
    va_list rest;
    va_start(rest, flags);
    void *wish = flags & (MREMAP_FIXED | keeps_old_range) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!RESOLVED(mremap))
        return (void *)syscall(SYS_mremap, address, length, new_length, flags, wish);
    return tracker_remap(real_mremap, address, length, new_length, flags, wish);
}

INTERPOSE(malloc, hook_malloc);
INTERPOSE(free, hook_free);
INTERPOSE(calloc, hook_calloc);
INTERPOSE(realloc, hook_realloc);
INTERPOSE(posix_memalign, hook_posix_memalign);
INTERPOSE(aligned_alloc, hook_aligned_alloc);
INTERPOSE(memalign, hook_memalign);
INTERPOSE(valloc, hook_valloc);
INTERPOSE(pvalloc, hook_pvalloc);
INTERPOSE(mmap, hook_mmap);
INTERPOSE(mmap64, hook_mmap);
INTERPOSE(munmap, hook_munmap);
INTERPOSE(mremap, hook_mremap);

static __typeof__(mmap) *real_mmap64;

/* malloc comes first, since any other's success leaves the thread a budget. */
const struct hook heap_hooks[] = {
    HOOK(malloc),
    HOOK(free),
    HOOK(calloc),
    HOOK(realloc),
    HOOK(posix_memalign),
    HOOK(aligned_alloc),
    HOOK(memalign),
    HOOK(valloc),
    HOOK(pvalloc),
    HOOK(mmap),
    {"mmap64", hook_mmap, (void **)&real_mmap64},
    HOOK(munmap),
    HOOK(mremap),
    {NULL},
};
