/* From the C that Cython generates back to its source. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/*
 * If `name` is that of a function that Cython has compiled, replaces it with the Python one, as in
 * `Generator.random`. `library` is the base name of the file that holds it.
 */
bool cython_restore_name(struct buffer *name, const char *library);

/*
 * A generator's symbol lacks the name of its `def`, which the wrapper's has. Returns how that
 * begins, to be freed, or NULL if `name` is no generator.
 */
char *cython_generator_wrapper(const char *name);
bool cython_is_wrapper(const char *symbol, const char *start);

struct cython_mark {
    uint32_t c_line, line;
    uint32_t file; /* An offset in `files`. */
};

/* Where each part of a generated C file came from. All zeroes is an empty one. */
struct cython_lines {
    VECTOR(struct cython_mark) marks;
    struct buffer files;
};

/* Closes the descriptor, which may be -1. */
void cython_lines_load(struct cython_lines *lines, int descriptor);
void cython_lines_deinit(struct cython_lines *lines);

/* The source file, or NULL. */
const char *cython_lines_find(const struct cython_lines *lines, uint32_t c_line, uint32_t *line);
