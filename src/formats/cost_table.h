/* What each function, line, file or library cost: the rows of the text, CSV and HTML tables. */
#pragma once

#include "analysis/hot.h"
#include "base/buffer.h"
#include "formats/format.h"

/* The values of --by and --sort, in the order of their enums, and then NULL. */
const char *cost_key_choice(size_t index);
const char *cost_order_choice(size_t index);

/*
 * Fills in `rows` as `options->table` asks, with at most `limit` of them unless that names its own.
 * A row's frame holds only what the row stands for; such frames are added to the tables.
 * Returns how many rows there would be without the limit and the threshold.
 */
size_t cost_table_find(struct hot_functions *rows, struct aggregate *aggregate,
                       const struct format_options *options, size_t limit);

/* "Function", "Line", "File" or "Library". */
const char *cost_key_heading(enum cost_key key);

/* The line that a row shows, or 0. */
uint32_t cost_row_line(const struct frame *frame, const struct format_options *options);

/* Appends a native library's name, `[kernel]`, `[java]`, `[python]` or `PACKAGE [python]`. */
void cost_add_library(struct buffer *out, const struct tables *tables, const struct frame *frame,
                      bool full_filenames);

double cost_percent(uint64_t part, uint64_t whole);
