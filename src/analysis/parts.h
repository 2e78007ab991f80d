/* The recordings that a merge was made of, and how they ended. Any other recording is one part. */
#pragma once

#include "analysis/processes.h"

struct outcome {
    const char *kind;
    int64_t exit_code, signal; /* Or NOT_MEASURED. */
    const char *who;           /* In a merge, such as "ranks 0-4,6"; else NULL. */
    size_t count;              /* Of the parts that ended so. */
    bool is_growing;           /* It is `running` because the recording is still being written. */
};

/* The strings belong to the tables. */
struct part {
    const char *name; /* Its label `recording`, or NULL. */
    labels_id labels; /* Its own, and once finished also those that its processes share. */
    struct outcome outcome;
    double rate; /* Samples a second, or 0 if unknown. */
    bool omits_waiting;
    uint64_t start, end;
    uint64_t count, weight; /* Of its time samples. */
};

/* All zeroes is an empty one. */
struct parts {
    VECTOR(struct part) all; /* In the order first seen. */

    /* Set by parts_finish. */
    VECTOR(struct outcome) outcomes; /* Each that there is, the worst first. */
    const char *key;                 /* The label that best tells the parts apart. */
    const char *place;               /* `host` if that does, else `recording`. NULL for one part. */

    struct map by_name, by_labels; /* To one more than the index. */
};

void parts_deinit(struct parts *parts);

/* The part that these labels belong to, which is added if need be. It moves when one is added. */
struct part *parts_find(struct parts *parts, const struct tables *tables, labels_id labels);

/* After the last record. Returns the labels that all parts share. */
labels_id parts_finish(struct parts *parts, struct tables *tables,
                       const struct processes *processes);

/* The rate at which to count the samples of all parts; 0 if each counts as it is. */
double parts_common_rate(const struct parts *parts);

bool outcome_is_success(const struct outcome *outcome);

/* The profiled piece of code has returned or raised, and its process runs on. */
bool outcome_is_of_code(const struct outcome *outcome);
