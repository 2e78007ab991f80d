/*
 * A recording with time left out: how often each thread was seen with each stack. Its size follows
 * the distinct stacks, not the samples.
 */
#pragma once

#include "analysis/summary.h"
#include "analysis/view.h"

/* Stands in for an empty stack, so that its samples show wherever stacks do. */
#define FRAME_NONE_NAME "<no frames>"

/* What samples have in common, apart from their stack. */
struct origin {
    labels_id labels;
    process_id process;
    uint32_t flags; /* enum sample_flag */
};

struct tally {
    uint32_t origin; /* An index into `origins`. */
    stack_id stack;  /* Never 0. */
    uint64_t count;
    uint64_t weight;
};

struct aggregate {
    struct tables tables;
    struct summary summary;
    VECTOR(struct origin) origins;
    VECTOR(struct tally) tallies; /* In the order first seen. */

    bool keeps_labels;
    VECTOR(int64_t) pids; /* By label set; 0 until looked up. */
    struct map origin_index, tally_index;
};

/* Without `keeps_labels`, all threads and processes are counted as one. */
void aggregate_init(struct aggregate *aggregate, bool keeps_labels);
void aggregate_deinit(struct aggregate *aggregate);

/* Where to send records whose ids refer to `aggregate->tables`. */
struct sink aggregate_sink(struct aggregate *aggregate);

/* Call after the last record. */
void aggregate_finish(struct aggregate *aggregate);

/* The `pid` label as a number, or NOT_MEASURED. */
int64_t aggregate_pid(struct aggregate *aggregate, labels_id labels);
process_id aggregate_process(struct aggregate *aggregate, const struct sample *sample);

bool aggregate_in_view(const struct aggregate *aggregate, const struct tally *tally,
                       struct view view);

/* The samples in the view. */
uint64_t aggregate_count(const struct aggregate *aggregate, struct view view);
