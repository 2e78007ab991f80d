/* What the user asks for, in place of a pid or with one. A process must meet all that is given. */
#pragma once

#include <regex.h>

#include "base/error.h"
#include "target/proc.h"

/* How the names of the steps begin in which we visit a job's nodes. */
#define SLURM_STEP_NAME "sidelight-"

/* All zeroes asks for the one job in sight. The strings are borrowed. */
struct selector {
    pid_list pids;
    const char *match;
    const char *container;
    const char *cgroup;
    const char *slurm_job; /* JOB or JOB.STEP */
    const char *ranks;
    bool flyte, flink;
    bool all;         /* Take every job that is left, where otherwise there must be just one. */
    bool any_program; /* A place or a pattern takes those with no runtime too. */
    bool whole_jobs;  /* A launcher is taken itself, for what it does before its job starts. */

    regex_t *pattern;
};

/* Call when the fields are set. It fails on bad syntax. */
MUST_CHECK bool selector_prepare(struct selector *selector, struct error *error);
void selector_deinit(struct selector *selector);

/* Whether anything but pids and `all` is given. */
bool selector_filters(const struct selector *selector);

/* Whether it asks for ranks or tasks, as only Python and Java processes are. */
bool selector_asks_for_role(const struct selector *selector);

/* Whether `any_program` is set, and bears on what is asked for. */
bool selector_takes_any(const struct selector *selector);

/* Whether a list such as "0,4-7" has the rank. */
bool selector_has_rank(const struct selector *selector, const char *rank);

/* Appends what is sought, as in "Flyte task in container 3f2a". */
void selector_describe(const struct selector *selector, struct buffer *out);
