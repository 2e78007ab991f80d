/* Tells when a merge that lies in a folder was made of other recordings there. */
#pragma once

#include "base/vector.h"

/* One recording in a file. */
struct overlap_part {
    size_t input;
    char *path;    /* In a merge, the one that it was read from. */
    int64_t start; /* In Unix time, or negative. */
    uint64_t duration;
    bool is_merged;
};

/* All zeroes is an empty one. */
struct overlap {
    VECTOR(struct overlap_part) parts;
};

void overlap_deinit(struct overlap *overlap);

/* Forgets the parts from this index on. */
void overlap_truncate(struct overlap *overlap, size_t count);

/* The path of a file that the merged part came from, or NULL. */
const char *overlap_find_source(const struct overlap *overlap, const struct overlap_part *merged);
