/*
 * Boils a stretch of a recording down to one small segment: samples to their totals, counters to
 * thin curves with their peaks, and events to those that still say something. A digest is a
 * recording too, so it can be digested again with what came after it.
 */
#pragma once

#include "base/error.h"
#include "profile/records.h"

/* Whole segments of a recording. */
struct digest_source {
    int descriptor; /* Its position moves. */
    uint64_t start, end;
};

/*
 * Replaces the contents of `output`, which may be a source, with a recording of at most `budget`
 * bytes. To fit, it thins the curves further, then drops the source lines, then folds the rarest
 * stacks into their callers and the least threads and ended processes into one. Where even that
 * leaves too much, the budget is exceeded. Memory goes by the size of the sources.
 */
MUST_CHECK bool digest_write(const struct digest_source *sources, size_t count, int output,
                             uint64_t budget, struct error *error);
