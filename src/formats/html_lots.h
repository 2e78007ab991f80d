/*
 * The allocations of a report, summed by origin, stack, and the steps of time in which they were
 * made and freed. From these the page works out what was alive at any step.
 *
 * A time is kept as a tick: twice its step, plus one if it is after its recording's peak. So the
 * peak lies between two ticks, and stays exact however long the steps become.
 */
#pragma once

#include "analysis/aggregate.h"
#include "formats/html_cells.h"
#include "formats/json_writer.h"

struct lot {
    uint32_t origin; /* An index into `origins`. */
    uint32_t made, freed;
    stack_id stack;
    uint64_t count, bytes, untouched; /* A free takes from these, so they may wrap for a while. */
};

struct lots {
    struct aggregate *aggregate;
    VECTOR(struct lot_origin) origins;
    VECTOR(struct lot) all; /* Once finished: by origin and time. */
    uint64_t step_length;

    size_t limit;
    struct map origin_index;
};

void lots_init(struct lots *lots, struct aggregate *aggregate, uint64_t step_length);
void lots_deinit(struct lots *lots);

/* Takes the samples that allocations_is_record accepts. */
void lots_add(struct lots *lots, const struct sample *sample);

/* Whichever of the two has the shorter steps is coarsened to match. `cells` is finished. */
void lots_finish(struct lots *lots, struct cells *cells);

/* These write what viewer/src/heap.ts reads. `nodes` has each stack's number in the page. */
void lots_write_origins(const struct lots *lots, struct json_writer *json);
void lots_pack(const struct lots *lots, const uint32_t *nodes, FILE *packed);
