/* Sets of workers in words, such as "ranks 0-4,6-63". */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/* Values of one label, which stay the caller's. All zeroes is an empty set. */
struct names {
    VECTOR(const char *) all;
};

void names_deinit(struct names *names);

/* Orders as people do: 2 before 10, and node-2 before node-10. */
int names_compare(const char *one, const char *other);

/* Sorts, and drops repeats. The two that append do this first. */
void names_sort(struct names *names);

/* Appends "0-4,6-63", or "a,b,c" for what is not numbers. */
void names_add_list(struct buffer *out, struct names *names);

/* Appends "rank 5", "ranks 0-4,6-63" or "pods a, b, c and 61 more". */
void names_add_phrase(struct buffer *out, const char *key, struct names *names);

/* Whether `value` is `list` itself, or a number that a list such as "0-4,6" holds. */
bool names_list_has(const char *list, const char *value);
