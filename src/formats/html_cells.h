/*
 * The samples of a report, summed by origin, step of time and stack. Where that would make too many
 * cells the step is doubled, so no stack is dropped and the size follows the distinct stacks.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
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
    /* By origin, step and stack, each as its difference from the last: a fifth of their size. */
    struct buffer settled;
    size_t count;
    VECTOR(struct cell) fresh; /* Not among those yet. */
    uint64_t step_length;      /* Nanoseconds. */
    bool is_coarsened;

    size_t limit;
    uint64_t splits; /* Pieces of samples, less an allowance for each sample. */
    struct map origin_index;
    uint32_t *recent; /* By hash: a fresh cell that may be the same. */
};

/* `distinct` is the number of pairs of an origin and a stack, roughly. */
void cells_init(struct cells *cells, uint64_t interval, uint64_t duration, size_t distinct);
void cells_deinit(struct cells *cells);

void cells_add(struct cells *cells, const struct sample *sample);
void cells_finish(struct cells *cells);

/* For finished cells. The length is their own, times a power of two. */
void cells_coarsen_to(struct cells *cells, uint64_t step_length);

/* Goes through the finished cells in their order. */
struct cell_cursor {
    const struct cells *cells;
    struct reader rest;
    struct cell cell;
};

struct cell_cursor cells_begin(const struct cells *cells);
bool cells_next(struct cell_cursor *cursor);

/* Writes the columns that viewer/src/data.ts reads. `nodes` has each stack's number in the page. */
void cells_pack(const struct cells *cells, const uint32_t *nodes, FILE *packed);

/* The usual weight of one of an origin's samples. */
uint64_t cells_period(const struct sample *origin);
