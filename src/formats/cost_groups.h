/* The rows of the CSV and HTML tables, for each value of the labels that --group-by names. */
#pragma once

#include "formats/cost_table.h"

struct cost_group {
    labels_id labels; /* Of one of its samples. */
    uint64_t whole;
    struct hot_functions rows;
};

/* In the order of their values. If nothing is grouped, there is one. All zeroes is an empty one. */
struct cost_groups {
    VECTOR(struct cost_group) all;
    size_t rows_left_out;
};

/* The aggregate must keep labels if its filter has groups. Limits apply to each group. */
void cost_groups_find(struct cost_groups *groups, struct aggregate *aggregate,
                      const struct format_options *options);
void cost_groups_deinit(struct cost_groups *groups);

const char *cost_group_value(const struct cost_group *group, const struct tables *tables,
                             const char *key);
