/*
 * The samples of a report, summed by origin, step of time and stack. Where that would make too many
 * cells the step is doubled, so no stack is dropped and the size follows the distinct stacks.
 */
#pragma once

#include "profile/records.h"

struct cell {
    uint32_t origin; /* An index into `origins`. */
    uint32_t step;
    stack_id stack;
    uint64_t count, weight;
};

struct cells {
    /* The first sample of each label set, metric and flags. A view takes all of them or none. */
    VECTOR(struct sample) origins;
    VECTOR(struct cell) all; /* Once finished: by origin, step and stack. */
    uint64_t step_length;    /* Nanoseconds. */
    bool is_coarsened;

    size_t limit;
    uint64_t splits; /* Pieces of samples, less an allowance for each sample. */
    struct map origin_index;
    uint32_t *recent; /* By hash: a cell that may be the same. */
};

/* `distinct` is the number of pairs of an origin and a stack, roughly. */
void cells_init(struct cells *cells, uint64_t interval, uint64_t duration, size_t distinct);
void cells_deinit(struct cells *cells);

void cells_add(struct cells *cells, const struct sample *sample);
void cells_finish(struct cells *cells);

/* Writes the columns that viewer/src/data.ts reads. `nodes` has each stack's number in the page. */
void cells_pack(const struct cells *cells, const uint32_t *nodes, FILE *packed);

/* The usual weight of one of an origin's samples. */
uint64_t cells_period(const struct sample *origin);
