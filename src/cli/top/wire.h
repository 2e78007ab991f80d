/* How the figures of `top --gathered` travel, to be added up with those of other machines. */
#pragma once

#include "base/reader.h"
#include "cli/top/table.h"

/* Appends an update, which has the overall figures since the one before. It takes the lock. */
void top_wire_write(struct top_table *table, struct buffer *out);

/* Moves the first update from `pending` to `update`, if all of it is there. */
bool top_wire_take(struct buffer *pending, struct buffer *update);

/* Adds an update's overall figures. Do that once for each. */
void top_wire_add_overall(struct top_table *table, const struct buffer *update);

/* The recent figures are the sum of each machine's latest update: clear them, and add those. */
void top_wire_clear_recent(struct top_table *table);
void top_wire_add_recent(struct top_table *table, const struct buffer *update, const char *origin);
