#include "runtime/jvm/objects.h"

#include <xxhash.h>

#include "base/text.h"

enum {
    WORD = sizeof(uint64_t),
    NARROW = sizeof(uint32_t),
    ANCESTOR_LIMIT = 16,
    FIELD_TABLE_LIMIT = 8192, /* Bytes. */
    CACHE_LIMIT = 4096,
    NO_FIELD = 1, /* As an offset, it would be in the header. */
    NAME_SIZE = 64,
    STRING_LIMIT = 2048, /* Bytes. */
    SHIFT_MASK = 63,
    MAJOR_WITH_LATIN_STRINGS = 9,
    MAJOR_WITH_TIGHT_ARRAYS = 23,
};

void jvm_objects_deinit(struct jvm_objects *objects)
{
    map_deinit(&objects->offsets);
}

static uint64_t widen(const struct memory *memory, uint64_t narrow, uint64_t base, uint64_t shift)
{
    return narrow ? memory_pointer(memory, base) +
                        (narrow << (memory_field(memory, shift, 1) & SHIFT_MASK))
                  : 0;
}

uint64_t jvm_object_at(const struct jvm_objects *objects, uint64_t address)
{
    const struct jvm_flags *flags = &objects->runtime->flags;
    uint64_t reference = memory_pointer(objects->runtime->memory, address);
    if (!flags->uses_z || !flags->z_is_generational)
        return reference;
        /* Generational ZGC has colours in the low bits. On x86-64, one of them tells how many. */
#if defined(__x86_64__)
    const unsigned first_remap_bit = 12;
    unsigned remapped = reference >> first_remap_bit & 0xf;
    return remapped ? reference >> (first_remap_bit + 1 + (unsigned)__builtin_ctz(remapped)) : 0;
#else
    return reference >> 16;
#endif
}

static uint64_t class_of(const struct jvm_runtime *runtime, uint64_t object)
{
    const struct jvm_layout *layout = &runtime->layout;
    const struct memory *memory = runtime->memory;
    if (!runtime->flags.narrow_classes)
        return memory_pointer(memory, object + layout->object_class);
    uint64_t narrow =
        runtime->flags.compact_headers
            ? memory_pointer(memory, object) >> (layout->compact_class_shift & SHIFT_MASK)
            : memory_field(memory, object + layout->object_class, NARROW);
    return widen(memory, narrow, layout->class_base, layout->class_shift);
}

static bool is_named(const struct jvm_runtime *runtime, uint64_t pool, uint64_t index,
                     const char *name)
{
    const struct jvm_layout *layout = &runtime->layout;
    uint64_t symbol =
        memory_pointer(runtime->memory, pool + layout->pool_size + index * WORD) & ~(uint64_t)1;
    char text[NAME_SIZE];
    size_t length = strlen(name);
    return length <= sizeof text &&
           memory_field(runtime->memory, symbol + layout->symbol_length, 2) == length &&
           memory_read(runtime->memory, symbol + layout->symbol_text, text, length) &&
           memcmp(text, name, length) == 0;
}

struct field {
    uint32_t name, offset;
};

/* Up to JDK 20: the access flags, the name, the type, a value, and the offset above a tag. */
static struct field next_packed_field(struct reader *table)
{
    struct reader entry = reader_slice(table, 6 * sizeof(uint16_t));
    return (struct field){(uint32_t)reader_field(&entry, 2, 2),
                          (uint32_t)reader_field(&entry, 8, 4) >> 2};
}

/* The name, the type, the offset, two sets of flags, and a number for some of the second. */
static struct field next_streamed_field(const struct jvm_runtime *runtime, struct reader *table)
{
    const uint32_t flags_with_number = 1U << 0 | 1U << 2 | 1U << 4;
    uint32_t numbers[5];
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        numbers[i] = jvm_read_number(runtime, table);
    for (int left = __builtin_popcount(numbers[4] & flags_with_number); left; left--)
        jvm_read_number(runtime, table);
    return (struct field){numbers[0], numbers[2]};
}

static uint32_t own_field_offset(const struct jvm_runtime *runtime, uint64_t class,
                                 const char *name)
{
    const struct jvm_layout *layout = &runtime->layout;
    const struct memory *memory = runtime->memory;
    bool is_stream = layout->class_field_stream != JVM_ABSENT;
    uint64_t array = memory_pointer(
        memory, class + (is_stream ? layout->class_field_stream : layout->class_fields));
    uint8_t bytes[FIELD_TABLE_LIMIT];
    size_t length = memory_field(memory, array, NARROW) * (is_stream ? 1 : sizeof(uint16_t));
    struct reader table = reader_over(
        bytes, memory_read_some(memory, array + NARROW, bytes, MIN(length, sizeof bytes)));
    uint64_t count = is_stream ? jvm_read_number(runtime, &table)
                               : memory_field(memory, class + layout->class_field_count, 2);
    if (is_stream)
        jvm_read_number(runtime, &table); /* How many the JVM has added. */
    uint64_t pool = memory_pointer(memory, class + layout->class_pool);
    for (; count && reader_remaining(&table); count--) {
        struct field field =
            is_stream ? next_streamed_field(runtime, &table) : next_packed_field(&table);
        if (!table.failed && is_named(runtime, pool, field.name, name))
            return field.offset;
    }
    return 0;
}

/* A subclass may have a field of the same name, as many of Thread's have a `name`. */
static uint64_t field_address(struct jvm_objects *objects, uint64_t object, const char *name)
{
    const struct jvm_runtime *runtime = objects->runtime;
    uint64_t class = object ? class_of(runtime, object) : 0;
    if (!class)
        return 0;
    uint64_t class_name = memory_pointer(runtime->memory, class + runtime->layout.class_name);
    uint64_t key = XXH3_64bits_withSeed(name, strlen(name), class ^ class_name << 16);
    uint32_t offset = map_get(&objects->offsets, key);
    if (!offset) {
        offset = NO_FIELD;
        for (size_t i = 0; class && i < ANCESTOR_LIMIT; i++) {
            uint32_t own = own_field_offset(runtime, class, name);
            offset = own ? own : offset;
            class = memory_pointer(runtime->memory, class + runtime->layout.class_super);
        }
        if (objects->offsets.count == CACHE_LIMIT)
            map_clear(&objects->offsets);
        map_set(&objects->offsets, key, offset);
    }
    return offset == NO_FIELD ? 0 : object + offset;
}

uint64_t jvm_object_field(struct jvm_objects *objects, uint64_t object, const char *name)
{
    const struct jvm_runtime *runtime = objects->runtime;
    uint64_t address = field_address(objects, object, name);
    return runtime->flags.narrow_oops
               ? widen(runtime->memory, memory_field(runtime->memory, address, NARROW),
                       runtime->layout.oop_base, runtime->layout.oop_shift)
               : jvm_object_at(objects, address);
}

uint64_t jvm_object_number(struct jvm_objects *objects, uint64_t object, const char *name,
                           size_t size)
{
    return memory_field(objects->runtime->memory, field_address(objects, object, name), size);
}

static void add_utf16(struct buffer *out, struct reader units)
{
    const uint32_t high = 0xd800;
    const uint32_t low = 0xdc00;
    for (size_t at = 0; at + 2 <= units.length; at += 2) {
        uint32_t unit = (uint32_t)reader_field(&units, at, 2);
        uint32_t next = at + 4 <= units.length ? (uint32_t)reader_field(&units, at + 2, 2) : 0;
        bool is_pair = (unit & 0xfc00) == high && (next & 0xfc00) == low;
        text_add_code_point(out, is_pair ? 0x10000 + ((unit - high) << 10) + (next - low) : unit);
        at += is_pair ? 2 : 0;
    }
}

/* Whether it is byte[] or, before strings were compact, char[]. */
static bool is_text_array(const struct jvm_runtime *runtime, uint64_t array)
{
    const struct jvm_layout *layout = &runtime->layout;
    uint64_t name = memory_pointer(runtime->memory, class_of(runtime, array) + layout->class_name);
    char text[2];
    return memory_read(runtime->memory, name + layout->symbol_text, text, sizeof text) &&
           memcmp(text, runtime->major < MAJOR_WITH_LATIN_STRINGS ? "[C" : "[B", sizeof text) == 0;
}

bool jvm_object_string(struct jvm_objects *objects, uint64_t string, struct buffer *out)
{
    const struct jvm_runtime *runtime = objects->runtime;
    const struct jvm_flags *flags = &runtime->flags;
    const struct memory *memory = runtime->memory;
    if (!string ||
        class_of(runtime, string) != memory_pointer(memory, runtime->layout.string_class))
        return false;
    bool has_chars = runtime->major < MAJOR_WITH_LATIN_STRINGS;
    bool is_wide = has_chars || jvm_object_number(objects, string, "coder", 1);
    uint64_t array = jvm_object_field(objects, string, "value");
    uint64_t header =
        flags->compact_headers ? WORD : WORD + (flags->narrow_classes ? NARROW : WORD);
    size_t length = memory_field(memory, array + header, NARROW) << has_chars;
    bool is_padded = !flags->narrow_classes && runtime->major < MAJOR_WITH_TIGHT_ARRAYS;
    /* Of a long name, the end is kept too: that is where a number would be. */
    uint8_t bytes[STRING_LIMIT];
    uint64_t start = array + header + (is_padded ? WORD : NARROW);
    size_t kept = MIN(length, sizeof bytes);
    size_t tail = length > kept ? NAME_SIZE : 0;
    if (!length || !memory_read(memory, start, bytes, kept) ||
        !memory_read(memory, start + length - tail, bytes + kept - tail, tail) ||
        !is_text_array(runtime, array) || jvm_object_field(objects, string, "value") != array)
        return false;
    if (is_wide)
        add_utf16(out, reader_over(bytes, kept));
    for (size_t i = 0; !is_wide && i < kept; i++)
        text_add_code_point(out, bytes[i]);
    return true;
}
