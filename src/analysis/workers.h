/*
 * The workers of a recording, such as its ranks: where each spent its time, and where it was last.
 * Only the functions that matter to a worker are kept for it, so a thousand of them stay small.
 */
#pragma once

#include "analysis/evidence.h"
#include "analysis/frames.h"
#include "analysis/standings.h"

struct worker_function {
    frame_id frame;           /* One that stands for the function in all workers. */
    uint32_t depth;           /* In its commonest stack. */
    struct evidence evidence; /* With what it calls. */
    double interpreted;       /* The seconds of that in stacks with Python or Java frames. */
    double commonest;         /* The seconds in the stack that gives `depth`. */
};

struct worker {
    const char *name;
    labels_id labels;
    uint64_t cohort; /* The same for those that should be doing the same. */
    double span;     /* For how long it was watched. */
    double seconds;  /* The same, less the samples that were lost. */
    bool succeeded;  /* It was watched to its end, which was good. */
    VECTOR(struct worker_function) functions; /* Time in collectives is in none of them. */
    struct evidence work;                     /* All that the functions are a part of. */
    struct evidence
        rest; /* Collectives; where waiting was not sampled, the gaps between samples. */
    double collective_seconds;
    frame_id collective; /* The one that took the most. */

    double longest_collective, main_seconds;
    uint64_t first, last;
};

struct history {
    struct stay stay, longest; /* The longest of those that are over. */
    uint64_t next_longest;
};

struct worker_thread {
    bool known, is_main;
    uint32_t worker; /* One more than the index, or 0. */
    process_id process;
    labels_id labels;
    double seconds;
    uint64_t first, last;
    struct history *history; /* Owned. Only a main thread has one. */
};

struct workers {
    struct aggregate *aggregate;
    const struct worker_kind {
        const char *key;       /* The label that tells them apart. */
        const char *cohort[4]; /* Labels that peers share. */
        size_t fewest;         /* Peers that it takes to call one of them a straggler. */
        bool can_hang;         /* Others, such as a pool's processes, often have nothing to do. */
    } * kind;
    VECTOR(struct worker) all;
    VECTOR(struct worker_thread) threads;

    struct map worker_index, function_index;
    struct thread_numbers numbers;
    struct evidence_collector collector;
    struct whereabouts_cache whereabouts;
    struct frame_merger merger;
    uint32_t part;
    bool has_runtimes;
    struct map parents; /* The processes that have children. */
};

/* Returns false if the finished aggregate does not have several workers. Deinitialise even then. */
bool workers_init(struct workers *workers, struct aggregate *aggregate);
void workers_deinit(struct workers *workers);

/* Where to replay the recording. Call workers_finish after that. */
struct sink workers_sink(struct workers *workers);
void workers_finish(struct workers *workers);

/* The recording that these labels are from. */
const struct part *workers_part(const struct workers *workers, labels_id labels);
