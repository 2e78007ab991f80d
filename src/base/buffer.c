#include "base/buffer.h"

#include <stdarg.h>

#include "base/vector.h"

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

char *buffer_extend(struct buffer *buffer, size_t length)
{
    size_t start = buffer->length;
    if (!buffer->data || start + length >= buffer->capacity)
        buffer->data = vector_grow(buffer->data, &buffer->capacity, start + length + 1, 1);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return buffer->data + start;
}

void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
    if (length)
        memcpy(buffer_extend(buffer, length), data, length);
}

void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
    *buffer_extend(buffer, 1) = (char)byte;
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof small) {
        buffer_add(buffer, small, (size_t)MAX(length, 0));
        return;
    }
    va_start(arguments, format);
    vsnprintf(buffer_extend(buffer, (size_t)length), (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void buffer_add_decimal(struct buffer *buffer, uint64_t value, unsigned places)
{
    char text[24];
    size_t start = sizeof text;
    for (unsigned digits = 0; value || digits <= places; digits++, value /= 10) {
        if (digits && digits == places)
            text[--start] = '.';
        text[--start] = (char)('0' + value % 10);
    }
    buffer_add(buffer, text + start, sizeof text - start);
}

void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t bytes[10];
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (uint8_t)(value | 0x80);
    bytes[length++] = (uint8_t)value;
    buffer_add(buffer, bytes, length);
}

void buffer_add_signed_varint(struct buffer *buffer, int64_t value)
{
    buffer_add_varint(buffer, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}
