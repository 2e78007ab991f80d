#include <inttypes.h>

#include "base/scope.h"
#include "image.h"
#include "profile/slr_format.h"

mutator *mutate_bytes;

static size_t below(size_t limit)
{
    return limit ? (size_t)random() % limit : 0;
}

/* Near the old value, or near a power of two of either sign. */
static uint64_t awkward(uint64_t old)
{
    static const unsigned edges[] = {7, 8, 15, 16, 31, 32, 53, 62, 63, 63};
    uint64_t power = (uint64_t)1 << (below(2) ? edges[below(ARRAY_LENGTH(edges))] : below(64));
    const uint64_t choices[] = {0,         below(16), -below(16),          power,
                                power - 1, -power,    power - below(16),   old ^ power,
                                old + 1,   old - 1,   old + 8 * below(16), old - 8 * below(16)};
    return choices[below(ARRAY_LENGTH(choices))];
}

/* Changes one aligned field. `other` is a word from elsewhere, which makes cycles and mix-ups. */
static void change_field(uint8_t *bytes, size_t length, uint64_t other)
{
    static const size_t sizes[] = {8, 8, 8, 4, 4, 2, 1};
    size_t size = sizes[below(ARRAY_LENGTH(sizes))];
    if (length < size)
        return;
    uint8_t *field = bytes + below(length / size) * size;
    uint64_t value = 0;
    memcpy(&value, field, size);
    value = size == sizeof value && below(2) ? other : awkward(value);
    memcpy(field, &value, size);
}

static uint64_t any_word(const uint8_t *bytes, size_t length)
{
    struct reader words = reader_over(bytes, length);
    return reader_field(&words, below(length / 8) * 8, 8);
}

size_t mutate_words(uint8_t *data, size_t size, size_t room)
{
    size_t start = below(size / 8) * 8;
    size_t longest = 8 * (1 + below(8));
    size_t length = MIN(size - start, longest);
    if (size < 8 || !below(16))
        return mutate_bytes(data, size, room);
    if (!below(8))
        memmove(data + below((size - length) / 8) * 8, data + start, length);
    else if (!below(4))
        mutate_bytes(data + start, length, length);
    else
        change_field(data, size, any_word(data, size));
    return size;
}

size_t mutate_image(uint8_t *data, size_t size, size_t room)
{
    SCOPED(image_deinit) struct image image;
    image_init(&image, reader_over(data, size));
    if (!image.chunks.count)
        return mutate_bytes(data, size, room);
    /* Most changes alter nothing that matters, and a run costs far more than a change. */
    for (size_t left = 1 + below(1 + MIN(image.chunks.count / 64, 16)); left; left--) {
        size_t index = below(image.chunks.count);
        const struct chunk *chunk = &image.chunks.items[index];
        size_t other_index = below(2) ? below(image.chunks.count) : index - below(MIN(index, 4));
        const struct chunk *other = &image.chunks.items[other_index];
        uint8_t *bytes = data + (chunk->bytes - data);
        if (!below(8))
            mutate_bytes(bytes, chunk->length, chunk->length);
        else
            change_field(bytes, chunk->length,
                         below(4) ? any_word(other->bytes, other->length) : other->address);
    }
    return size;
}

/* A string is often a number in an attribute. */
static void change_string(struct reader old, struct buffer *body)
{
    const size_t growth = 32;
    if (below(2) && old.length && strchr("-0123456789", *old.data)) {
        buffer_format(body, "%" PRId64 "%s", (int64_t)awkward(1), below(8) ? "" : "e-300");
        return;
    }
    uint8_t *bytes = (uint8_t *)buffer_extend(body, old.length + growth);
    memcpy(bytes, old.data, old.length);
    buffer_truncate(body, mutate_bytes(bytes, old.length, old.length + growth));
}

static void change_numbers(struct reader old, struct buffer *body)
{
    size_t count = 0;
    for (struct reader ahead = old; reader_remaining(&ahead); count++)
        reader_varint(&ahead);
    for (size_t i = 0, chosen = below(count); i < count; i++) {
        uint64_t value = reader_varint(&old);
        buffer_add_varint(body, i != chosen ? value : below(3) ? awkward(value) : below(64));
    }
}

size_t mutate_records(uint8_t *data, size_t size, size_t room)
{
    struct reader all = reader_over(data, size);
    reader_bytes(&all, OPTION_BYTES);
    size_t start = 0;
    for (size_t seen = 1; reader_remaining(&all); seen++) {
        start = below(seen) ? start : all.position;
        reader_varint(&all);
        reader_bytes(&all, reader_varint(&all));
    }
    if (all.failed || !start || !below(32))
        return mutate_bytes(data, size, room);
    if (!below(4)) {
        data[below(OPTION_BYTES)] = (uint8_t)random();
        return size;
    }
    all.position = start;
    uint64_t kind = reader_varint(&all);
    struct reader old = reader_slice(&all, reader_varint(&all));
    SCOPED(buffer_deinit) struct buffer body = {0};
    (kind == SLR_STRING ? change_string : change_numbers)(old, &body);

    /* Any other record that came or went would renumber those after it. */
    bool is_timed = kind >= SLR_SAMPLE;
    SCOPED(buffer_deinit) struct buffer out = {0};
    buffer_add(&out, data, is_timed && !below(3) ? all.position : start);
    for (size_t copies = is_timed && !below(4) ? below(4) : 1; copies; copies--) {
        buffer_add_varint(&out, kind);
        buffer_add_varint(&out, body.length);
        buffer_add(&out, body.data, body.length);
    }
    buffer_add(&out, data + all.position, size - all.position);
    memcpy(data, out.data, MIN(out.length, room));
    return MIN(out.length, room);
}
