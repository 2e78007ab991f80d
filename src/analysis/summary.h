/* What a recording says about the job as a whole, gathered from its events and counters. */
#pragma once

#include "analysis/groups.h"
#include "analysis/memory_summary.h"
#include "analysis/operators.h"
#include "analysis/phases.h"
#include "analysis/standings.h"

struct loss {
    const char *reason;
    uint64_t count;
};

struct finding {
    const char *kind;
    const char *text;
    labels_id labels;
    frame_id function; /* The one responsible, or 0. */
    bool is_about_waiting;
    const char *details; /* Indented lines of evidence, or NULL. */
    const char *stack;   /* The one at fault: frames in words, root first, a line each; or NULL. */
};

/* What the samples of one event add up to. */
struct view_total {
    struct view view;
    uint64_t count, weight;
};

/* The strings belong to the tables. One that the recording does not give is NULL. */
struct summary {
    labels_id labels;
    const char *title;
    const char *engine;
    const char *default_view; /* The name of the one that an imported file is best seen in. */
    int64_t unix_time;        /* Of the start, in nanoseconds, or NOT_MEASURED. */
    double rate;              /* Samples a second, or 0 if unknown. Of a merge, the highest. */
    bool omits_waiting;       /* Only running threads were sampled, in some part. */

    bool has_unasked_native; /* Some part has native frames only because they came free. */

    uint64_t duration; /* The latest time in the recording. */
    uint64_t kept;     /* Time samples, of any view. */
    VECTOR(struct loss) losses;
    VECTOR(struct view_total) totals; /* In the order first seen. */
    struct outcome outcome;           /* Of a merge, the worst. */
    struct parts parts;
    struct processes processes;
    struct memory_summary memory;
    struct phases phases;
    VECTOR(struct finding) findings;
    struct standings standings; /* These three are empty unless the caller fills them in. */
    struct groups groups;
    struct operators operators;

    struct map loss_index, finding_index, total_index;
};

void summary_init(struct summary *summary);
void summary_deinit(struct summary *summary);

void summary_add_sample(struct summary *summary, const struct tables *tables,
                        const struct sample *sample);
void summary_add_counter(struct summary *summary, const struct tables *tables,
                         const struct counter *counter);
void summary_add_event(struct summary *summary, const struct tables *tables,
                       const struct event *event);

/* The index of the part that these labels belong to. */
uint32_t summary_part(struct summary *summary, const struct tables *tables, labels_id labels);

/* Samples lost for any reason. */
uint64_t summary_lost(const struct summary *summary);

/* After the last record: links the processes, and adds the labels that they share to `labels`. */
void summary_finish(struct summary *summary, struct tables *tables);
