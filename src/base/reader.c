#include "base/reader.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied, not swapped");

struct reader reader_over(const void *data, size_t length)
{
    return (struct reader){.data = data ? data : "", .length = length};
}

size_t reader_remaining(const struct reader *reader)
{
    return reader->failed ? 0 : reader->length - reader->position;
}

const uint8_t *reader_bytes(struct reader *reader, size_t length)
{
    if (reader->failed || length > reader_remaining(reader)) {
        reader->failed = true;
        return NULL;
    }
    reader->position += length;
    return reader->data + reader->position - length;
}

struct reader reader_slice(struct reader *reader, size_t length)
{
    const uint8_t *data = reader_bytes(reader, length);
    struct reader slice = reader_over(data, data ? length : 0);
    slice.failed = !data;
    return slice;
}

static uint64_t next_number(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    const uint8_t *bytes = reader_bytes(reader, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

uint8_t reader_u8(struct reader *reader)
{
    return (uint8_t)next_number(reader, 1);
}

uint32_t reader_u32(struct reader *reader)
{
    return (uint32_t)next_number(reader, 4);
}

uint64_t reader_u64(struct reader *reader)
{
    return next_number(reader, 8);
}

uint64_t reader_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return reader->failed ? 0 : value;
    }
    reader->failed = true;
    return 0;
}

int64_t reader_signed_varint(struct reader *reader)
{
    uint64_t value = reader_varint(reader);
    return (int64_t)((value >> 1) ^ (value & 1 ? UINT64_MAX : 0));
}

uint64_t reader_field(struct reader *reader, size_t offset, size_t size)
{
    uint64_t value = 0;
    if (size > sizeof value || offset > reader->length || size > reader->length - offset)
        reader->failed = true;
    else
        memcpy(&value, reader->data + offset, size);
    return value;
}
