/* A comparison of two profiles, in each of its formats. See docs/comparing-runs.md. */
#pragma once

#include "analysis/comparison.h"
#include "base/buffer.h"

void diff_write_text(const struct comparison *comparison, FILE *stream);
void diff_write_json(const struct comparison *comparison, FILE *stream);
void diff_write_flamegraph(const struct comparison *comparison, FILE *stream);
void diff_write_html(const struct comparison *comparison, FILE *stream);

/* Appends its group, name and file, not yet made printable. */
void diff_add_function(struct buffer *out, const struct comparison *comparison,
                       const struct function_change *function);

/* Appends what a side holds, such as "1,200 samples on a CPU in 12.0 s". */
void diff_add_facts(struct buffer *out, const struct comparison *comparison, enum side side);

/* One sentence on how many functions changed. */
void diff_add_verdict(struct buffer *out, const struct comparison *comparison);
