#include "alloc/pages.h"

#include <errno.h>
#include <sys/mman.h>

uint64_t pages_known[PAGES_KNOWN];

void *pages_allocate(size_t size)
{
    long address =
        syscall(SYS_mmap, 0L, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
    return address == -1 ? NULL : (void *)address;
}

void pages_release(void *memory, size_t size)
{
    syscall(SYS_munmap, memory, size);
}

void pages_clear(void *memory, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t before = MIN(-(uintptr_t)memory % page, size);
    size_t whole = (size - before) / page * page;
    if (syscall(SYS_madvise, (char *)memory + before, whole, MADV_DONTNEED) != 0)
        whole = 0;
    memset(memory, 0, before);
    memset((char *)memory + before + whole, 0, size - before - whole);
}

/* The kernel reads the new signal mask before it finds that the request makes no sense. */
bool pages_probe(uint64_t address)
{
    uint64_t page = address & ~(uint64_t)(MEMORY_PAGE - 1);
    if (!page || syscall(SYS_rt_sigprocmask, -1L, page, 0L, sizeof(uint64_t)) != -1 ||
        errno != EINVAL)
        return false;
    pages_known[address / MEMORY_PAGE % PAGES_KNOWN] = address | (MEMORY_PAGE - 1);
    return true;
}

size_t pages_readable_length(uint64_t address, size_t length)
{
    size_t readable = 0;
    while (readable < length && pages_is_readable(address + readable))
        readable += MEMORY_PAGE - (address + readable) % MEMORY_PAGE;
    return MIN(readable, length);
}

void pages_forget(uint64_t address, uint64_t length)
{
    for (uint64_t page = 0; page < MIN(length / MEMORY_PAGE + 1, PAGES_KNOWN); page++) {
        uint64_t *known = &pages_known[(address / MEMORY_PAGE + page) % PAGES_KNOWN];
        if (*known - address < length)
            *known = 0;
    }
}

static int gather(void *context, struct memory_range *ranges, size_t count)
{
    (void)context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        range->copied = pages_readable_length(range->address, range->length);
        memcpy(range->destination, (const void *)range->address, range->copied);
    }
    return 0;
}

const struct memory pages_memory = {NULL, gather};
