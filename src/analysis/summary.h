/* What a recording says about the job as a whole, gathered from its events and counters. */
#pragma once

#include "analysis/processes.h"

struct loss {
    const char *reason;
    uint64_t count;
};

struct finding {
    const char *kind;
    const char *text;
    labels_id labels;
};

struct outcome {
    const char *kind;
    int64_t exit_code, signal; /* Or NOT_MEASURED. */
};

/* The strings belong to the tables. One that the recording does not give is NULL. */
struct summary {
    labels_id labels;
    const char *title;
    const char *engine;
    int64_t unix_time;  /* Of the start, in nanoseconds, or NOT_MEASURED. */
    double rate;        /* Samples a second, or 0 if unknown. */
    bool omits_waiting; /* Only running threads were sampled. */

    uint64_t duration; /* The latest time in the recording. */
    uint64_t kept;     /* Time samples, of any view. */
    VECTOR(struct loss) losses;
    struct outcome outcome;
    struct processes processes;
    VECTOR(struct finding) findings;

    struct map loss_index, finding_index;
};

void summary_init(struct summary *summary);
void summary_deinit(struct summary *summary);

void summary_add_sample(struct summary *summary, const struct sample *sample);
void summary_add_counter(struct summary *summary, const struct tables *tables,
                         const struct counter *counter);
void summary_add_event(struct summary *summary, const struct tables *tables,
                       const struct event *event);

/* Samples lost for any reason. */
uint64_t summary_lost(const struct summary *summary);

/* After the last record: links the processes, and adds the labels that they share to `labels`. */
void summary_finish(struct summary *summary, struct tables *tables);
