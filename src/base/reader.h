/*
 * The bounds-checked reader for untrusted bytes. Numbers are little-endian.
 *
 * Reading past the end gives zero and sets `failed`, which stays set, so a parser may read a whole
 * record and check once.
 */
#pragma once

#include "base/common.h"

struct reader {
    const uint8_t *data; /* Borrowed. */
    size_t length;
    size_t position;
    bool failed;
};

struct reader reader_over(const void *data, size_t length);

/* Zero once the reader has failed. */
size_t reader_remaining(const struct reader *reader);

/* The next `length` bytes, or NULL. */
const uint8_t *reader_bytes(struct reader *reader, size_t length);

/* A reader of the next `length` bytes; failed, like its parent, if they are not all there. */
struct reader reader_slice(struct reader *reader, size_t length);

uint8_t reader_u8(struct reader *reader);
uint32_t reader_u32(struct reader *reader);
uint64_t reader_u64(struct reader *reader);
uint64_t reader_varint(struct reader *reader);
int64_t reader_signed_varint(struct reader *reader);

/* The unsigned field of `size` bytes (1 to 8) at `offset` from the start. The position stays. */
uint64_t reader_field(struct reader *reader, size_t offset, size_t size);
