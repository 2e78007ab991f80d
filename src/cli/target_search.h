/* One look for the targets, and the words for how it came out. */
#pragma once

#include "cli/targets.h"

enum search_result {
    SEARCH_FOUND,
    SEARCH_NOTHING,   /* Waiting may help. */
    SEARCH_AMBIGUOUS, /* What was found is the jobs to choose from. */
    SEARCH_FAILED,    /* `error` says why. */
};

/* Replaces what `targets` has found. */
enum search_result target_search(struct targets *targets, struct error *error);

/* A refusal that may have hidden what was sought, or NULL. */
const struct error *target_search_refusal(const struct targets *targets);

/* For a search that came to SEARCH_NOTHING. */
void target_search_explain(struct targets *targets, struct error *error);
