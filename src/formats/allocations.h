/* Allocations in the text, the tables and the summary. */
#pragma once

#include "analysis/allocation_rows.h"
#include "formats/format.h"
#include "formats/json_writer.h"

/* Whether a table lists the lines that allocated, as it does unless other rows are asked for. */
bool allocations_are_listed(const struct format_options *options);

/*
 * The rows as `options->table` limits them, with at most `limit` unless that names its own.
 * Returns how many are left out.
 */
size_t allocations_find_rows(struct allocation_rows *rows, const struct aggregate *aggregate,
                             const struct format_options *options, enum allocation_key key,
                             size_t limit);

/* Appends a row's frame, as frame_text_add does. */
void allocations_add_place(struct buffer *out, const struct tables *tables, frame_id frame,
                           const struct format_options *options);

/* For the text: the totals among its facts, the table of lines, and the sizes and allocators. */
void allocations_write_totals(FILE *stream, const struct allocation_views *allocations);
void allocations_write_lines(FILE *stream, const struct aggregate *aggregate,
                             const struct format_options *options);
void allocations_write_breakdown(FILE *stream, const struct aggregate *aggregate, struct view view);

/* The summary's `allocations`, if any were recorded. */
void allocations_write_json(struct json_writer *json, const struct aggregate *aggregate,
                            bool full_filenames);
