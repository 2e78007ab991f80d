/* The life of each process in a report: its start, its programs, its memory and its end. */
#pragma once

#include "analysis/aggregate.h"
#include "formats/json_writer.h"

struct lives {
    struct aggregate *aggregate;
    uint64_t slot_length;    /* Of their curves. */
    VECTOR(struct life) all; /* As the summary has the processes. */
};

void lives_init(struct lives *lives, struct aggregate *aggregate);
void lives_deinit(struct lives *lives);

/* False if the counter is not a level of a known process's memory. */
bool lives_add_counter(struct lives *lives, const struct counter *counter);
void lives_add_event(struct lives *lives, const struct event *event);

/* Writes an array with an object for each process, which viewer/src/memory.ts reads. */
void lives_write(const struct lives *lives, struct json_writer *json);
