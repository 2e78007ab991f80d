/* Which lines of a source file go with a sampled one. Source can hold secrets, so they are few. */
#pragma once

#include "base/buffer.h"
#include "profile/tables.h"

/* All zeroes is an empty one. */
struct source_text {
    struct buffer bytes;
    VECTOR(uint32_t) starts; /* Of each line, and then of what would follow the last. */
};

/* Both ends count, from 1. `first` is 0 if there are no lines. */
struct line_range {
    uint32_t first, last;
};

/* Replaces the contents. They are empty unless the file, which may be -1, is a program's source. */
void source_text_load(struct source_text *text, int descriptor);
void source_text_deinit(struct source_text *text);

/* Appends the line without its ending, cut if it is very long. */
void source_text_add_line(struct buffer *out, const struct source_text *text, uint32_t line);

/* Only the frame's numbers are used. `name` is its function's. */
struct line_range source_excerpt(const struct source_text *text, const struct frame *frame,
                                 const char *name);
