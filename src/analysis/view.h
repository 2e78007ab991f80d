/* A view says which samples count, and in what unit. */
#pragma once

#include "profile/records.h"

enum view_unit {
    UNIT_SAMPLES, /* Of time. The others are sums of weights. */
    UNIT_EVENTS,
    UNIT_BYTES,
};

struct view {
    uint32_t flags;    /* enum sample_flag: a sample must have them all. */
    uint32_t metric;   /* enum metric */
    const char *event; /* For METRIC_EVENT: its name, which belongs to the tables. */

    /* How a view of allocations is shown. They do not change which samples count. */
    bool weighs_counts; /* In place of bytes. */
    bool is_estimate;
};

/* The metrics of samples that are worked out from a recording's, and never stored. */
enum {
    METRIC_PEAK = 1 << 15,
    METRIC_LEAKS,
};

enum allocation_view {
    ALLOCATIONS_AT_PEAK,
    ALLOCATIONS_LEAKED,
    ALLOCATIONS_ALL,
    ALLOCATIONS_TEMPORARY,
    ALLOCATION_VIEWS,
};

#define METRIC_ANY UINT32_MAX

#define VIEW_CPU ((struct view){SAMPLE_RUNNING})
#define VIEW_WALL ((struct view){0})
/* Every sample, for a tree that several views share. Its amounts mean nothing. */
#define VIEW_ALL ((struct view){0, METRIC_ANY})

/* Whether a time sample with these flags counts. */
bool view_accepts(struct view view, uint32_t flags);

/* `narrowest` is what view_of_sample gives. */
bool view_includes(struct view view, struct view narrowest);
struct view view_of_sample(const struct tables *tables, const struct sample *sample);
bool view_accepts_sample(struct view view, const struct tables *tables,
                         const struct sample *sample);

/* Whether any view could count samples of this metric. */
bool view_knows_metric(uint32_t metric);

struct view view_of_allocations(enum allocation_view which);

/* The reverse; ALLOCATION_VIEWS for any other view. */
enum allocation_view view_allocations(struct view view);
bool view_is_of_allocations(struct view view);

/* Whether it is peak or leaks. */
bool view_is_of_live_allocations(struct view view);

/* Whether it is one of allocations, or growth. */
bool view_is_of_memory(struct view view);

/* Such as "cpu" or "peak", or an event's name. */
const char *view_name(struct view view);

/* What follows an amount, such as "on a CPU". For an event, its name. */
const char *view_meaning(struct view view);

enum view_unit view_unit(struct view view);

/* "samples", "events", "bytes" or "allocations". */
const char *view_unit_name(struct view view);

/* The views that have fixed names, the default first. The name is NULL past the last. */
const char *view_choice(size_t index);
struct view view_at(size_t index);
