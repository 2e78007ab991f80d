/*
 * Allocation that does not return failure: running out aborts this process, which never takes the
 * job with it. Sizes that come from outside must be bounded before they get here.
 */
#pragma once

#include "base/common.h"

/* Zeroed room for `count` items. */
void *heap_allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *heap_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *heap_copy_string(const char *text) __attribute__((returns_nonnull));
char *heap_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* What is written to it is in `*contents`, to free, once it has been closed. */
FILE *heap_open_stream(char **contents, size_t *length) __attribute__((returns_nonnull));
