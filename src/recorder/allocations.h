/* Finds the rings of the job's programs, and drains them into the ledger. */
#pragma once

#include <dirent.h>

#include "recorder/allocations_folder.h"
#include "recorder/allocations_program.h"

/* All zeroes records no allocations, and may be given to every function. */
struct allocations {
    struct alloc_setting setting; /* Its `ledger` is NULL if none are recorded. */
    struct family *family;
    const struct alloc_folder *folder;
    DIR *listing;
    VECTOR(struct alloc_program *) programs; /* Oldest first. */

    uint64_t busy_until, check_due;
    uint64_t lost;
    bool has_had_programs, is_preloaded;
    struct map checked;   /* Programs that have been looked at for our library. */
    struct error warning; /* The first that was noted, or empty. */
};

struct allocation_wishes {
    const struct alloc_folder *folder; /* NULL if none are to be recorded. */
    const char *obstacle;              /* If they were wanted and cannot be: why. */
    bool shows_plumbing;
};

static inline bool allocation_wishes_are_exact(struct allocation_wishes wishes)
{
    return wishes.folder && !wishes.folder->settings.interval;
}

/* After journal_begin_segment. The arguments must outlive it. */
void allocations_init(struct allocations *allocations, struct allocation_wishes wishes,
                      struct journal *journal, struct family *family);
void allocations_deinit(struct allocations *allocations);

/* Call before each look at the family, which forgets what it knew of a process that has ended. */
void allocations_drain(struct allocations *allocations, uint64_t now);

/* When to drain again at the latest, if no tick comes first. */
uint64_t allocations_next_drain(const struct allocations *allocations, uint64_t now);

/* Before each flush of the recording. */
void allocations_flush(struct allocations *allocations, uint64_t now);

/* Just before the tables are emptied. */
void allocations_end_segment(struct allocations *allocations, uint64_t now);

/* Drains what is left, and closes every account. */
void allocations_finish(struct allocations *allocations, uint64_t now);
