/* Python's str and bytes objects. The caller knows that the object is one. */
#pragma once

#include "base/buffer.h"
#include "runtime/python/runtime.h"

/* Where the characters or bytes lie. */
struct python_text {
    uint64_t address;
    size_t length; /* In characters. */
    size_t width;  /* Bytes per character: 1, 2 or 4. */
};

bool python_string_locate(const struct python_runtime *runtime, uint64_t object,
                          struct python_text *text);
bool python_bytes_locate(const struct python_runtime *runtime, uint64_t object,
                         struct python_text *text);

/* Appends, as UTF-8, `length` characters of `width` bytes each. */
void python_text_decode(const void *characters, size_t length, size_t width, struct buffer *out);

/* Appends the first `limit` characters of a str, as UTF-8. */
bool python_string_read(const struct python_runtime *runtime, uint64_t object, size_t limit,
                        struct buffer *out);
