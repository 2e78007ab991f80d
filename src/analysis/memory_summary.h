/* What a recording says of its job's memory, and of the CPU limit that it ran under. */
#pragma once

#include "analysis/oom_case.h"
#include "analysis/parts.h"

enum {
    MEMORY_COURSE_STEPS = 64
};

/* Held memory through time: its last value in each of equal steps, which lengthen as needed. */
struct memory_course {
    uint64_t start, step;
    size_t count;
    int64_t last[MEMORY_COURSE_STEPS], lowest[MEMORY_COURSE_STEPS];
};

/* Of one recording of a merge. What is not known is NOT_MEASURED. */
struct part_memory {
    int64_t limit;
    int64_t peaks[MEMORY_KINDS];
    int64_t peak_pressure; /* Percent. */
    struct memory_course course;
    struct event shortage;   /* The last memory_low, or all zeroes. */
    struct event throttling; /* The last of that kind, or all zeroes. */
};

/* All zeroes is an empty one. */
struct memory_summary {
    VECTOR(struct part_memory *) parts; /* By index; NULL or missing for one that has none. */
    VECTOR(struct oom_case) kills;      /* The inferred ones come last. */
};

void memory_summary_deinit(struct memory_summary *memory);

/* These pass over records that are about something else. */
void memory_summary_add_counter(struct memory_summary *memory, uint32_t part,
                                const struct tables *tables, const struct counter *counter);
void memory_summary_add_event(struct memory_summary *memory, uint32_t part,
                              const struct tables *tables, const struct event *event);

/* Before parts_finish. A part that was cut short on the brink of a kill gets that as its outcome.
 */
void memory_summary_finish(struct memory_summary *memory, struct parts *parts,
                           const struct tables *tables);

/* The part with the highest peak, which one limit for all must allow for; NULL if none has one. */
const struct part_memory *memory_summary_largest(const struct memory_summary *memory);

/* The peak and a margin, as a round number. */
int64_t memory_suggested_limit(int64_t peak);

struct memory_trend {
    uint64_t from, to;
    int64_t reached;
    double rate; /* Bytes a second. */
};

/* Whether memory rose evenly through the later part of a recording that lasts until `end`. */
bool memory_find_trend(const struct memory_course *course, uint64_t end,
                       struct memory_trend *trend);
