/* A Flink job by chain of operators, each with its subtasks merged, and the rest of its processes.
 */
#pragma once

#include "profile/records.h"

struct operator_row {
    const char *name; /* The chain; or for the rest, what the threads are for. */
    bool is_chain;
    uint64_t cpu; /* Samples. */
    frame_id hottest;
    uint64_t hottest_cpu;

    /* Of a chain. The first three are samples of its subtasks' own threads. */
    uint64_t watched, back_pressure, no_input;
    uint32_t subtasks;
    const char *busiest; /* The subtask with the most on a CPU, or NULL. */
    uint64_t busiest_cpu;
};

/* The chains first, and the busiest first of each kind. All zeroes is an empty list. */
struct operators {
    VECTOR(struct operator_row) all;
    uint64_t cpu;
};

struct aggregate;
struct operator_count;

/* NULL if the finished aggregate has no subtasks. */
struct operator_count *operator_count_create(struct aggregate *aggregate);
void operator_count_destroy(struct operator_count **count);

/* Where to replay the recording. */
struct sink operator_count_sink(struct operator_count *count);

/* After that: fills in the summary's `operators`. */
void operator_count_finish(struct operator_count *count);

/* Whether the labels are of the thread that runs a subtask, and not of one that helps it. */
bool operator_thread_is_own(const struct tables *tables, labels_id labels);
