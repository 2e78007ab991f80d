/* The loaded executable and libraries. These take the loader's lock, so no hook of malloc may. */
#pragma once

#include <link.h>

#include "alloc/library.h"

struct image {
    uint64_t start, end;
    const char *path; /* "" for the executable. */
};

static inline bool image_has(const struct image *image, const void *address)
{
    return (uint64_t)address - image->start < image->end - image->start;
}

struct image image_of(const struct dl_phdr_info *info);

/* Empty if the address is in none. */
struct image images_around(const void *address);

/* Whether the first address's image was loaded before the second's. */
bool images_comes_before(const void *one, const void *other);

/* The first definition, even in a library that was opened for private use; or NULL. */
void *images_find(const char *name);
