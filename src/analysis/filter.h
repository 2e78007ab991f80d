/* What --where, --from, --to and --group-by ask of a recording. */
#pragma once

#include "profile/records.h"

struct condition {
    char *key;         /* Owned. */
    const char *value; /* Or a list of numbers, such as 0-4,6. */
    bool negated;
};

/* All zeroes lets everything through. */
struct filter {
    VECTOR(struct condition) conditions; /* Those of one key are alternatives, unless negated. */
    VECTOR(const char *) groups;         /* Keys, the outermost first. */
    uint64_t from, to;                   /* `to` is 0 for no end. */
};

void filter_deinit(struct filter *filter);
bool filter_is_empty(const struct filter *filter);

/* Whether a sample with these labels is kept. */
bool filter_selects(const struct filter *filter, const struct tables *tables, labels_id labels);

/* Whether the labels rule out all that is below them, as a process's rank does for its threads. */
bool filter_excludes(const struct filter *filter, const struct tables *tables, labels_id labels);

/* Cuts the sample to the time asked for, and counts that from `from`. False if nothing is left. */
bool filter_cut(const struct filter *filter, struct sample *sample);

/* What stands for the value of a label that a sample lacks. */
#define GROUP_NONE "(none)"

/* The frames KEY=VALUE, as a stack of their own; 0 if nothing is grouped. */
stack_id filter_group_frames(const struct filter *filter, struct tables *tables, labels_id labels);
