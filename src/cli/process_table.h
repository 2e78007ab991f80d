/* Processes as `ps` shows them. */
#pragma once

#include "discovery/census.h"

struct process_row {
    struct resident *resident;
    double cpu_seconds, cpu_share; /* Negative where they could not be measured. */
};

/* All zeroes is an empty one. */
struct process_table {
    VECTOR(struct process_row) rows;
};

void process_table_deinit(struct process_table *table);

/* In the census's order. A row is indented below that of its parent. */
void process_table_add(struct process_table *table, struct resident *resident);

/* Watches the CPU time of all rows for a moment. */
void process_table_measure(struct process_table *table);

void process_table_print(const struct process_table *table, FILE *stream);
