/* Text from outside, which may be any bytes, made safe to store and to show. */
#pragma once

#include "base/buffer.h"

/* Appends a code point as UTF-8. Zero, a surrogate or a value past Unicode becomes U+FFFD. */
void text_add_code_point(struct buffer *out, uint32_t code_point);

/* Whether the bytes are UTF-8 with no zero among them. */
bool text_is_valid(const char *bytes, size_t length);

/* Appends the bytes as valid UTF-8: a zero or a byte that does not decode becomes U+FFFD. */
void text_add_valid(struct buffer *out, const char *bytes, size_t length);

/*
 * Appends `text` so that a terminal shows it on one line and obeys none of it: control characters,
 * line separators and overrides of direction are spelled out, as \x1b or \u202e.
 */
void text_add_printable(struct buffer *out, const char *text);

/* Appends `text` made printable, cut with an ellipsis to `columns`. Returns the columns used. */
size_t text_add_fitted(struct buffer *out, const char *text, size_t columns);

/* The length of the longest start of valid `text` that has whole characters and `limit` bytes. */
size_t text_fitting_length(const char *text, size_t limit);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* What follows the last slash. */
const char *text_base_name(const char *path);

/* Each accepts a whole string and nothing less. Integers are decimal; numbers are finite. */
bool text_to_integer(const char *text, int64_t *value);
bool text_to_number(const char *text, double *value);
