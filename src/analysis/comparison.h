/*
 * Two profiles held against each other, function by function.
 *
 * Lines and whole paths move between versions of a program, so functions are matched by name and
 * short file alone. Amounts are shares of their profile's total, unless `absolute`.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/evidence.h"

enum side {
    BEFORE,
    AFTER,
    SIDES,
};

struct measure {
    double amounts[SIDES]; /* As in `struct evidence`. */
    double variances[SIDES];
};

struct difference {
    double shares[SIDES]; /* Fractions of the total; if absolute, of that before. */
    double change;
    bool significant;
};

struct function_change {
    stack_id group; /* Its frames KEY=VALUE, or 0. */
    frame_id frame;
    struct measure self, total;
    struct difference self_change, total_change;
};

struct comparison {
    bool absolute;
    struct view view;
    struct aggregate both; /* Only its tables, and the tallies that give `tree` its shape. */
    struct profile_facts {
        const char *name;
        uint64_t count; /* In the view's unit. */
        uint64_t duration;
        double sampling_variance;
        bool is_estimate;
        bool has_native, has_interpreted; /* The latter in the view. */
    } facts[SIDES];

    /* Set by comparison_finish. */
    struct measure whole;
    VECTOR(struct function_change)
    functions; /* Significant first: growth, then the rest by size. */
    struct call_tree tree;
    struct measure *nodes; /* Each with its descendants. */
    double node_threshold;

    /* With either, native frames are left out of stacks that have Python frames. */
    bool has_unasked_native, native_is_one_sided;
    struct map sources; /* By a native function's name and library: its file. */
    size_t group_depth;
    VECTOR(struct compared_stack) stacks;
    struct map stack_index;
};

void comparison_init(struct comparison *comparison, size_t group_depth, bool absolute);
void comparison_deinit(struct comparison *comparison);

/* Call for both profiles before either is taken: how one is read depends on the other. */
void comparison_survey(struct comparison *comparison, enum side side,
                       const struct aggregate *aggregate, struct view view);

/* Takes one profile's samples of `view` from a replay. Set the first four members; zero the rest.
 */
struct comparison_intake {
    struct comparison *comparison;
    enum side side;
    struct aggregate *aggregate;
    struct view view;

    struct thread_numbers numbers;
    struct evidence_collector collector;
    struct whereabouts_cache whereabouts;
    /* With native frames, and without. By the aggregate's stack: the comparison's, or 0. */
    VECTOR(stack_id) copies[2];
    VECTOR(stack_id) path;
};

struct sink comparison_intake_sink(struct comparison_intake *intake);

/* Adds what was taken to the comparison, which no longer needs the aggregate after that. */
void comparison_intake_finish(struct comparison_intake *intake);

/* Both profiles must have samples. */
void comparison_finish(struct comparison *comparison);

struct difference comparison_of_node(const struct comparison *comparison, size_t node);

/* "new", "gone", "grew", "shrank" or "same"; the first two whether significant or not. */
const char *function_change_status(const struct function_change *function);
bool function_change_is_significant(const struct function_change *function);

/* The function whose self or total share has grown the most, significantly; or NULL. */
const struct function_change *comparison_worst(const struct comparison *comparison, double *growth);
