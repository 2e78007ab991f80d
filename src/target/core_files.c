#include "target/core_files.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"

enum {
    PART_LIMIT = 256 /* Mappings from a file's first to any other. */
};

void core_files_deinit(struct core_files *files)
{
    VECTOR_EACH (descriptor, &files->descriptors)
        if (*descriptor > 0)
            close(*descriptor - 1);
    VECTOR_DEINIT(&files->descriptors);
}

/*
 * A core normally keeps the first page of each ELF file, which holds its layout and its build id.
 * Without that page, a file passes if it is older than the core.
 */
static int open_if_same(const struct core_files *files, const struct mapping *first)
{
    struct stat status;
    /* Files of /proc have no size, and to read some of them is to change them. */
    if (first->offset || stat(first->path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !status.st_size)
        return -1;
    int descriptor = open(first->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    uint8_t here[MEMORY_PAGE] = {0};
    uint8_t then[MEMORY_PAGE];
    bool same = file_read(descriptor, here, sizeof here) >= SELFMAG &&
                memcmp(here, ELFMAG, SELFMAG) == 0 &&
                (memory_read(files->stored, first->start, then, sizeof then)
                     ? memcmp(here, then, sizeof here) == 0
                     : status.st_ctime <= files->core_time);
    if (!same)
        scope_close(&descriptor);
    return descriptor;
}

static int descriptor_for(struct core_files *files, size_t index)
{
    const struct mapping *mappings = files->mappings->items;
    const char *path = mappings[index].path;
    size_t lowest = index - MIN(index, PART_LIMIT);
    while (index > lowest && (mappings[index].offset || strcmp(mappings[index].path, path) != 0))
        index--;
    if (strcmp(mappings[index].path, path) != 0)
        return -1;
    VECTOR_EXTEND(&files->descriptors, index + 1);
    int *known = &files->descriptors.items[index];
    if (!*known) {
        int descriptor = open_if_same(files, &mappings[index]);
        *known = descriptor < 0 ? -1 : descriptor + 1;
    }
    return *known < 0 ? -1 : *known - 1;
}

size_t core_files_read(struct core_files *files, uint64_t address, void *destination, size_t length)
{
    for (size_t low = 0, high = files->mappings->count; low < high;) {
        size_t i = (low + high) / 2;
        const struct mapping *mapping = &files->mappings->items[i];
        low = address < mapping->start ? low : i + 1;
        high = address < mapping->start ? i : high;
        if (address < mapping->start || address >= mapping->end)
            continue;
        int descriptor = descriptor_for(files, i);
        length = MIN(length, mapping->end - address);
        ssize_t count = pread(descriptor, destination, length,
                              (off_t)(mapping->offset + (address - mapping->start)));
        if (count < 0)
            return 0;
        /* The last page of a file is filled up with zeroes. */
        size_t padding = count ? -(address + (size_t)count) % MEMORY_PAGE : 0;
        padding = MIN(padding, length - (size_t)count);
        memset((uint8_t *)destination + count, 0, padding);
        return (size_t)count + padding;
    }
    return 0;
}
