/*
 * What the records of allocations add up to: the views peak, leaks, allocated and temporary.
 *
 * The first reading of a recording finds when its heap was highest, and a second what was alive
 * then. In a merge, each recording has its own peak, and the view holds them all.
 */
#pragma once

#include "analysis/view.h"

/* Ends the stacks of the part of `peak` and `leaks` that was never resident. */
#define MARKER_UNTOUCHED "<untouched>"

struct allocation_sum {
    uint64_t bytes, count;
    uint64_t untouched; /* Of `bytes`. Not known for allocated and temporary. */
};

/* A thread, allocator, stack and class of size. */
struct allocation_site {
    labels_id labels;
    stack_id stack;
    uint32_t flags; /* Its class of size, and SAMPLE_ESTIMATED. */
    uint32_t part;
    uint64_t time; /* Of its first allocation. */
    struct allocation_sum sums[ALLOCATION_VIEWS];
};

struct heap_course {
    VECTOR(struct heap_change) changes; /* Until the peak is found. */
    struct map change_index;
    uint64_t peak_time;
};

/* All zeroes is an empty one. */
struct allocation_views {
    bool are_recorded;
    bool are_estimated;
    uint64_t mean; /* Of bytes between samples, the largest if they differ; 0 if none is given. */
    VECTOR(struct allocation_site) sites;
    VECTOR(struct heap_course) courses; /* By part. */
    struct allocation_sum totals[ALLOCATION_VIEWS];

    struct map site_index;
};

void allocation_views_deinit(struct allocation_views *allocations);

/* For the first reading. They pass over other records. */
void allocation_views_add_sample(struct allocation_views *allocations, uint32_t part,
                                 const struct sample *sample);
void allocation_views_add_event(struct allocation_views *allocations, const struct tables *tables,
                                const struct event *event);

/* Ends the first reading, and takes the second. */
struct sink allocation_views_peak_sink(struct allocation_views *allocations);

/* After the second reading, if there are sites. */
void allocation_views_finish(struct allocation_views *allocations);

/* Sends the samples of `peak` and `leaks`, which no recording holds. */
void allocation_views_send(const struct allocation_views *allocations, struct tables *tables,
                           struct sink sink);

/* Whether it is one of the records that docs/recording-format.md has under Allocations. */
bool allocations_is_record(const struct sample *sample);

/* What a record does to what is alive, at the end of its duration. Less wraps around. */
struct allocation_sum allocations_change(const struct sample *sample);

/* How many allocations a sample stands for. */
uint64_t allocations_in(const struct sample *sample);

/* Its weight, or its allocations if the view counts those. */
uint64_t allocations_weigh(const struct sample *sample, struct view view);

/* The class of size that a site's or a sample's flags hold: below 2^n bytes, and half or more. */
uint32_t allocations_size_class(uint32_t flags);

/* Adds `more` to `sum`. */
void allocation_sum_add(struct allocation_sum *sum, struct allocation_sum more);
