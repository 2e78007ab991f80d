/* The phases of a job, from its `phase` events. Each lasts until the next of its recording. */
#pragma once

#include "analysis/parts.h"

struct recorded_phase {
    const char *name; /* It belongs to the tables. */
    uint32_t part;
    uint64_t start, end;
};

/* All zeroes is an empty one. */
struct phases {
    VECTOR(struct recorded_phase) all; /* Once finished, by part and then in order of time. */
};

void phases_deinit(struct phases *phases);

void phases_add_event(struct phases *phases, uint32_t part, const struct tables *tables,
                      const struct event *event);

/* After the last record: gives each its end, and leaves out repeats and those with no length. */
void phases_finish(struct phases *phases, const struct parts *parts);
