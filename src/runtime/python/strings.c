#include "runtime/python/strings.h"

#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "base/text.h"

bool python_string_locate(const struct python_runtime *runtime, uint64_t object,
                          struct python_text *text)
{
    const struct python_layout *layout = &runtime->layout;
    uint8_t bytes[128];
    struct reader header =
        reader_over(bytes, memory_read_some(runtime->memory, object, bytes, sizeof bytes));
    uint32_t state = (uint32_t)reader_field(&header, (size_t)layout->string_state, 4);
    uint32_t kind_mask = (uint32_t)layout->string_kind;
    text->width = (state & kind_mask) >> __builtin_ctz(kind_mask);
    text->length = reader_field(&header, (size_t)layout->string_length, 8);
    if (!(state & (uint32_t)layout->string_compact))
        text->address = reader_field(&header, (size_t)layout->string_compact_data, 8);
    else if (state & (uint32_t)layout->string_ascii)
        text->address = object + layout->string_ascii_data;
    else
        text->address = object + layout->string_compact_data;
    return !header.failed && (text->width == 1 || text->width == 2 || text->width == 4) &&
           text->length < (uint64_t)1 << 40;
}

bool python_bytes_locate(const struct python_runtime *runtime, uint64_t object,
                         struct python_text *text)
{
    *text = (struct python_text){.address = object + runtime->layout.bytes_data, .width = 1};
    return memory_read(runtime->memory, object + runtime->layout.object_size, &text->length, 8) &&
           text->length < (uint64_t)1 << 40;
}

void python_text_decode(const void *characters, size_t length, size_t width, struct buffer *out)
{
    struct reader reader = reader_over(characters, length * width);
    for (size_t i = 0; i < length; i++)
        text_add_code_point(out, (uint32_t)reader_field(&reader, i * width, width));
}

bool python_string_read(const struct python_runtime *runtime, uint64_t object, size_t limit,
                        struct buffer *out)
{
    struct python_text text;
    if (!python_string_locate(runtime, object, &text))
        return false;
    size_t length = MIN(text.length, limit);
    SCOPED_FREE void *characters = heap_allocate(length, text.width);
    if (!memory_read(runtime->memory, text.address, characters, length * text.width))
        return false;
    python_text_decode(characters, length, text.width, out);
    return true;
}
