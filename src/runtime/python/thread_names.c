#include "runtime/python/thread_names.h"

#include "base/clock.h"
#include "base/heap.h"
#include "runtime/python/attributes.h"

/* Lookups that come this close together share what they have read on the way to a thread. */
#define BURST (2 * MILLISECOND)

enum {
    BLOCK_SIZE = 2048,
    BLOCK_COUNT = 32,
    REGISTRY_COUNT = 8,
    NAME_LIMIT = 256, /* Characters. */
    WIDEST_CHARACTER = 4,
};

/* One interpreter's threading._active. */
struct registry {
    uint64_t interpreter;
    uint64_t active;
    struct python_key module_key, active_key;
};

struct python_name_cache {
    struct python_objects objects;
    uint64_t expiry;
    struct python_key name_key;
    struct registry registries[REGISTRY_COUNT];
    size_t registered;
};

void python_thread_names_deinit(struct python_thread_names *names)
{
    if (names->cache)
        python_objects_deinit(&names->cache->objects);
    free(names->cache);
    names->cache = NULL;
}

static struct registry *registry_of(struct python_name_cache *cache, uint64_t interpreter)
{
    for (size_t i = 0; i < MIN(cache->registered, REGISTRY_COUNT); i++)
        if (cache->registries[i].interpreter == interpreter)
            return &cache->registries[i];
    struct registry *registry = &cache->registries[cache->registered++ % REGISTRY_COUNT];
    *registry = (struct registry){interpreter, 0, {"threading"}, {"_active"}};
    return registry;
}

static bool find_in(const struct python_objects *objects, uint64_t active, uint64_t ident,
                    struct python_entry *thread)
{
    struct python_dict dict;
    return python_dict_open(objects, active, &dict) &&
           python_dict_find_integer(objects, &dict, ident, thread);
}

static bool find_thread(const struct python_objects *objects, struct registry *registry,
                        uint64_t ident, struct python_entry *thread)
{
    if (find_in(objects, registry->active, ident, thread))
        return true;
    uint64_t module = python_module(objects, registry->interpreter, &registry->module_key);
    registry->active = python_attribute(objects, module, &registry->active_key);
    return find_in(objects, registry->active, ident, thread);
}

/*
 * The string may have been freed, and its place taken, since we read the pointer to it. So one
 * fresh copy must show the same characters, with the pointers that lead there intact on both sides.
 */
static bool confirm(const struct python_objects *objects, const struct python_entry *thread,
                    const struct python_entry *name, struct python_text text,
                    const uint8_t *characters)
{
    uint8_t again[NAME_LIMIT * WIDEST_CHARACTER];
    uint64_t found[4] = {0};
    size_t size = MIN(text.length, NAME_LIMIT) * text.width;
    struct memory_range ranges[] = {
        {name->slot, 8, &found[0], 0},
        {name->value + objects->runtime.layout.string_length, 8, &found[1], 0},
        {text.address, size, again, 0},
        {name->slot, 8, &found[2], 0},
        {thread->slot, 8, &found[3], 0},
    };
    memory_gather(objects->live, ranges, ARRAY_LENGTH(ranges));
    const uint64_t expected[] = {name->value, text.length, name->value, thread->value};
    return memcmp(found, expected, sizeof found) == 0 && ranges[2].copied == size &&
           memcmp(again, characters, size) == 0;
}

static bool read_name(struct python_name_cache *cache, const struct python_entry *thread,
                      struct buffer *out)
{
    const struct python_objects *objects = &cache->objects;
    struct python_entry name;
    struct python_text text;
    uint8_t characters[NAME_LIMIT * WIDEST_CHARACTER];
    if (!python_attribute_find(objects, thread->value, &cache->name_key, &name) ||
        !python_is(objects, name.value, PYTHON_TYPE_STRING) ||
        !python_string_locate(&objects->runtime, name.value, &text))
        return false;
    size_t length = MIN(text.length, NAME_LIMIT);
    if (!memory_read(objects->runtime.memory, text.address, characters, length * text.width) ||
        !confirm(objects, thread, &name, text, characters))
        return false;
    python_text_decode(characters, length, text.width, out);
    return true;
}

bool python_thread_name(struct python_thread_names *names, const struct python_runtime *runtime,
                        uint64_t interpreter, uint64_t ident, struct buffer *name)
{
    if (!names->cache) {
        names->cache = heap_allocate(1, sizeof *names->cache);
        names->cache->name_key.text = "_name";
        python_objects_init(&names->cache->objects, BLOCK_SIZE, BLOCK_COUNT);
    }
    struct python_name_cache *cache = names->cache;
    struct registry *registry = registry_of(cache, interpreter);
    buffer_truncate(name, 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        uint64_t now = clock_now();
        if (attempt || now >= cache->expiry || cache->objects.live != runtime->memory) {
            python_objects_reset(&cache->objects, runtime);
            cache->expiry = now + BURST;
        }
        struct python_entry thread;
        if (!find_thread(&cache->objects, registry, ident, &thread))
            return false;
        if (read_name(cache, &thread, name))
            return true;
    }
    return false;
}
