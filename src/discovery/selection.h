/*
 * Picks processes from a census. A job is a Python or Java process with none above it but
 * launchers, together with its workers; the ranks of one run are one job.
 */
#pragma once

#include "discovery/census.h"
#include "discovery/selector.h"

typedef VECTOR(struct resident *) resident_list;

struct selection {
    /* Set by the caller. */
    bool may_wait; /* So it need not settle for a launcher or a batch script. */

    resident_list chosen; /* In the census's order. */
    bool is_ambiguous;    /* They are several jobs, where one was meant. */
    bool takes_workers;   /* Whole jobs were meant, so what starts below them belongs too. */
};

/*
 * With `below`, it looks only at that process and its descendants, and ignores the selector's pids,
 * as it does without. It replaces what was chosen before.
 */
void selection_make(struct selection *selection, const struct selector *selector,
                    struct census *census, struct resident *below);
/* Whether the two are ranks or steps of the same job. */
bool selection_are_one_job(const struct resident *one, const struct resident *other);
void selection_deinit(struct selection *selection);
