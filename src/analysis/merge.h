/*
 * Stands between the readers and a sink. It makes one stream of the records of many files, on one
 * clock, and applies the filter, so that nothing after it needs to know of either.
 */
#pragma once

#include "analysis/filter.h"

/* How one file's records are changed. */
struct merge_input {
    const char *name; /* Becomes the label `recording`; NULL for none. */
    uint64_t offset;  /* From the start of the merge to the file's own. */
};

/* Set the first five members; zero the rest. */
struct merge {
    struct tables *tables;
    const struct filter *filter;
    bool adds_group_frames;
    int64_t unix_time; /* Of the start of the merge. Negative leaves each file's as it is. */
    const struct map *selected; /* If not NULL, only recordings with a merge_key in it are kept. */

    struct merge_input input;
    struct sink sink;
    VECTOR(struct relabelling) relabellings;
    struct map relabelling_index; /* By the file's label set, to one more than the index. */
    struct map grouped_stacks;    /* By the group's frames and a stack. */
    VECTOR(stack_id) path;
};

void merge_deinit(struct merge *merge);

/* Where to send the records of the next file, which go on to `sink`. */
struct sink merge_begin(struct merge *merge, struct merge_input input, struct sink sink);

/* Stands for the recording that these labels belong to, whatever the tables. */
uint64_t merge_key(const struct tables *tables, labels_id labels);
