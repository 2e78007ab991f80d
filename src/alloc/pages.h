/*
 * Our own memory, and careful reading of the job's. A signal's handler may allocate while the
 * interpreter has a frame half linked, and a daemon thread while its state is being freed, so no
 * pointer of the job's is followed before the kernel has vouched for its page.
 */
#pragma once

#include "alloc/library.h"
#include "target/memory.h"

enum {
    PAGES_KNOWN = 1024
};

#pragma GCC visibility push(hidden)

/* Zeroed, or NULL. */
void *pages_allocate(size_t size);
void pages_release(void *memory, size_t size);

/* Zeroes private memory that has no file behind it, and gives its pages back. */
void pages_clear(void *memory, size_t size);

extern uint64_t pages_known[PAGES_KNOWN]; /* The last addresses of pages that were readable. */
bool pages_probe(uint64_t address);

INLINE bool pages_is_readable(uint64_t address)
{
    return LIKELY(pages_known[address / MEMORY_PAGE % PAGES_KNOWN] ==
                  (address | (MEMORY_PAGE - 1))) ||
           pages_probe(address);
}

/* For up to a page of bytes. */
INLINE bool pages_are_readable(uint64_t address, size_t length)
{
    return pages_is_readable(address) && (LIKELY(address % MEMORY_PAGE + length <= MEMORY_PAGE) ||
                                          pages_is_readable(address + length - 1));
}

/* How many of the bytes, from the first on, can be read. */
size_t pages_readable_length(uint64_t address, size_t length);

/* Call when the range may no longer be mapped. */
void pages_forget(uint64_t address, uint64_t length);

/* This process's. */
extern const struct memory pages_memory;

#pragma GCC visibility pop
