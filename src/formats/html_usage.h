/*
 * The job's memory by kind, for each recording of a report. The kinds are thinned out together, so
 * every point is a state that existed, and the fullest of each slot of time is among them.
 */
#pragma once

#include "analysis/aggregate.h"
#include "formats/json_writer.h"

/* Set the first member; zero the rest. */
struct usage {
    struct aggregate *aggregate;
    VECTOR(struct usage_series) parts;
};

void usage_deinit(struct usage *usage);

/* False if the counter is not about the job's memory. */
bool usage_add_counter(struct usage *usage, const struct counter *counter);

/* Writes an array with an object for each recording, which viewer/src/memory.ts reads. */
void usage_write(struct usage *usage, struct json_writer *json);
