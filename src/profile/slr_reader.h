/* Reads a recording, which may be untrusted, torn or still growing. */
#pragma once

#include "base/error.h"
#include "profile/records.h"

struct slr_progress {
    void (*report)(void *context, uint64_t bytes_read); /* After each block. May be NULL. */
    void *context;
    uint64_t start; /* If not 0, the offset of the segment to begin with. */
    uint64_t limit; /* If not 0, no block that starts at or past this byte is read. */
    /* In and out: its writer lives, so no tear counts and the outcome so far is `running`. */
    bool is_growing;
    uint64_t bytes_read; /* Out: of the whole blocks. */
    bool torn;           /* Out: a partial or damaged block follows them. */
};

/*
 * Reads from the descriptor's position to the end, or to the first torn block. The names of all
 * segments are interned into `tables`, which may hold others already, and each record goes to
 * `sink` with those ids. `name` is for messages.
 *
 * Fails if this is no recording, if its version is unknown, or if a sound block holds nonsense.
 */
MUST_CHECK bool slr_read(int descriptor, const char *name, struct tables *tables, struct sink sink,
                         struct slr_progress *progress, struct error *error);
