/*
 * A recording with time left out: how often each thread was seen with each stack. Its size follows
 * the distinct stacks, not the samples.
 */
#pragma once

#include "analysis/allocation_views.h"
#include "analysis/filter.h"
#include "analysis/summary.h"

/* Stands in for an empty stack, so that its samples show wherever stacks do. */
#define FRAME_NONE_NAME "<no frames>"

/* What samples have in common, apart from their stack. */
struct origin {
    labels_id labels;
    process_id process;
    struct view view; /* The narrowest that counts them. */
    const char *wait; /* Their label, or NULL. */
};

struct tally {
    uint32_t origin; /* An index into `origins`. */
    stack_id stack;  /* Never 0. */
    uint64_t count;  /* The amount, in the view's unit. Samples are at the summary's rate. */
    union {
        uint64_t weight;
        uint64_t allocations; /* In a view of those: how many. */
    };
};

struct aggregate {
    struct tables tables;
    struct summary summary;
    struct allocation_views allocations;
    VECTOR(struct origin) origins;
    VECTOR(struct tally) tallies; /* In the order first seen. */

    const struct filter *filter; /* What it was made with, or NULL. */
    bool groups_are_roots;       /* The frames of the filter's groups are not in the stacks yet. */

    bool has_resident_sizes; /* Memory was followed, so growth would have been seen. */
    bool weighs_counts;      /* Set it before the first record, as for a view. */

    bool keeps_labels;
    double common_rate; /* 0 unless parts of differing rates were merged. */
    struct map pid_numbers, pid_uses;
    VECTOR(int64_t) pids; /* By label set; 0 until looked up. */
    struct map origin_index, tally_index;
};

/* Without `keeps_labels`, all threads and processes are counted as one. */
void aggregate_init(struct aggregate *aggregate, bool keeps_labels);
void aggregate_deinit(struct aggregate *aggregate);

/* Where to send records whose ids refer to `aggregate->tables`. */
struct sink aggregate_sink(struct aggregate *aggregate);

/*
 * After the last record, if `allocations` has sites: send the records again to
 * allocation_views_peak_sink. Then call this in any case.
 */
void aggregate_finish(struct aggregate *aggregate);

/* The `pid` label as a number, or NOT_MEASURED. */
int64_t aggregate_pid(struct aggregate *aggregate, labels_id labels);

/* The same, plus a multiple of ten million where another part of a merge has it already. */
int64_t aggregate_distinct_pid(struct aggregate *aggregate, labels_id labels);

/* In a merge, the host or else the recording that tells where a pid is from; otherwise NULL. */
const char *aggregate_place(const struct aggregate *aggregate, labels_id labels);

process_id aggregate_process(struct aggregate *aggregate, const struct sample *sample);

bool aggregate_in_view(const struct aggregate *aggregate, const struct tally *tally,
                       struct view view);

/* The same view, marked with how this aggregate weighs it and whether it is estimated. */
struct view aggregate_qualify(const struct aggregate *aggregate, struct view view);

/* The views that have something to show, the named ones first. False past the last. */
bool aggregate_view_at(const struct aggregate *aggregate, size_t index, struct view *view);

/* The view's total, in its unit. */
uint64_t aggregate_count(const struct aggregate *aggregate, struct view view);
