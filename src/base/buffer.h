/* Growable bytes, for text and for binary encodings. All zeroes is an empty buffer. */
#pragma once

#include "base/common.h"

struct buffer {
    char *data; /* NULL, or `length` bytes and a terminating zero. */
    size_t length;
    size_t capacity;
};

void buffer_deinit(struct buffer *buffer);

/* Shortens the contents and keeps the room. */
void buffer_truncate(struct buffer *buffer, size_t length);

/* Lengthens the contents by `length` undefined bytes and returns the first of them. */
char *buffer_extend(struct buffer *buffer, size_t length) __attribute__((returns_nonnull));

void buffer_add(struct buffer *buffer, const void *data, size_t length);
void buffer_add_byte(struct buffer *buffer, uint8_t byte);
void buffer_add_string(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Decimal, with a point before the last `places` digits, at most 19. Far quicker than a format. */
void buffer_add_decimal(struct buffer *buffer, uint64_t value, unsigned places);

/* LEB128; the signed form is zigzag-coded first. */
void buffer_add_varint(struct buffer *buffer, uint64_t value);
void buffer_add_signed_varint(struct buffer *buffer, int64_t value);

/* The contents as a C string, valid until the next change. */
const char *buffer_string(const struct buffer *buffer) __attribute__((returns_nonnull));
