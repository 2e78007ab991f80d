#include "runtime/python/objects.h"

enum {
    BASE_LIMIT = 64,
    DIGIT_BITS = 30,
    TAG_SIGN_MASK = 3,
    TAG_NEGATIVE = 2,
    TAG_FLAG_BITS = 3,
};

void python_objects_init(struct python_objects *objects, size_t block_size, size_t block_count)
{
    *objects = (struct python_objects){0};
    block_cache_init(&objects->cache, block_size, block_count);
}

void python_objects_deinit(struct python_objects *objects)
{
    block_cache_deinit(&objects->cache);
}

void python_objects_reset(struct python_objects *objects, const struct python_runtime *runtime)
{
    objects->live = runtime->memory;
    block_cache_reset(&objects->cache, runtime->memory);
    objects->runtime = *runtime;
    objects->runtime.memory = &objects->cache.memory;
}

uint64_t python_field(const struct python_objects *objects, uint64_t base, int64_t offset,
                      size_t size)
{
    return base && offset >= 0 ? memory_field(objects->runtime.memory, base + offset, size) : 0;
}

uint64_t python_pointer(const struct python_objects *objects, uint64_t base, int64_t offset)
{
    return python_field(objects, base, offset, sizeof(uint64_t));
}

uint64_t python_type_of(const struct python_objects *objects, uint64_t object)
{
    return object % 8 ? 0 : python_pointer(objects, object, objects->runtime.layout.object_type);
}

uint64_t python_type_flags(const struct python_objects *objects, uint64_t type)
{
    return python_field(objects, type, objects->runtime.layout.type_flags, 8);
}

bool python_is(const struct python_objects *objects, uint64_t object, enum python_type_flag kind)
{
    return python_type_flags(objects, python_type_of(objects, object)) & kind;
}

bool python_type_name(const struct python_objects *objects, uint64_t type,
                      char name[static PYTHON_TYPE_NAME_SIZE])
{
    uint64_t address = python_pointer(objects, type, objects->runtime.layout.type_name);
    memory_string(objects->runtime.memory, address, name, PYTHON_TYPE_NAME_SIZE);
    return name[0];
}

bool python_type_is_named(const struct python_objects *objects, uint64_t type, const char *name)
{
    char found[PYTHON_TYPE_NAME_SIZE];
    return python_type_name(objects, type, found) && strcmp(found, name) == 0;
}

uint64_t python_base_named(const struct python_objects *objects, uint64_t type, const char *name)
{
    for (size_t depth = 0; type && depth < BASE_LIMIT; depth++) {
        if (python_type_is_named(objects, type, name))
            return type;
        type = python_pointer(objects, type, objects->runtime.layout.type_base);
    }
    return 0;
}

bool python_integer_read(const struct python_objects *objects, uint64_t object,
                         struct python_integer *integer)
{
    const struct python_layout *layout = &objects->runtime.layout;
    bool tagged = layout->integer_tag >= 0;
    uint64_t size = 0;
    if (!memory_read(objects->runtime.memory,
                     object + (tagged ? layout->integer_tag : layout->object_size), &size, 8))
        return false;
    integer->negative = tagged ? (size & TAG_SIGN_MASK) == TAG_NEGATIVE : (int64_t)size < 0;
    if (tagged)
        size >>= TAG_FLAG_BITS;
    else if (integer->negative)
        size = -size;

    uint32_t digits[2] = {0};
    integer->too_big = size > ARRAY_LENGTH(digits);
    bool read = memory_read(objects->runtime.memory, object + layout->integer_digits, digits,
                            MIN(size, ARRAY_LENGTH(digits)) * sizeof *digits);
    integer->magnitude = (uint64_t)digits[1] << DIGIT_BITS | digits[0];
    return read;
}

bool python_sequence_locate(const struct python_objects *objects, uint64_t object, uint64_t *items,
                            uint64_t *count)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t flags = python_type_flags(objects, python_type_of(objects, object));
    *count = python_field(objects, object, layout->object_size, 8);
    *items = flags & PYTHON_TYPE_TUPLE ? object + layout->tuple_items
                                       : python_pointer(objects, object, layout->list_items);
    return flags & (PYTHON_TYPE_LIST | PYTHON_TYPE_TUPLE);
}
