/* Why a recording's threads were not running. */
#pragma once

#include "analysis/aggregate.h"

struct wait_reason {
    const char *name; /* NULL for the samples that have none. */
    uint64_t samples;
    frame_id function; /* A frame of the one that waited most: the job's own, where there is one. */
    uint64_t function_samples;
};

/* The commonest first. It is empty unless some sample has a reason. */
struct wait_reasons {
    VECTOR(struct wait_reason) all;
    uint64_t samples;        /* Of threads that were not running. */
    uint64_t thread_samples; /* Running or not. */
};

void wait_reasons_find(struct wait_reasons *reasons, const struct aggregate *aggregate);
void wait_reasons_deinit(struct wait_reasons *reasons);
