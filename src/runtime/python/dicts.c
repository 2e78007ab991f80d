#include "runtime/python/dicts.h"

#include "base/reader.h"

#define HASH_MODULUS (((uint64_t)1 << 61) - 1)

enum {
    KIND_GENERAL = 0,
    KIND_LIMIT = 2,
    HASHED_ENTRY = 24, /* A hash, a key and a value. */
    STRING_ENTRY = 16, /* Strings carry their own hash. */
    LOG_SIZE_LIMIT = 40,
    SEARCH_LIMIT = 1 << 16,
    SEARCH_BATCH = 32,
    STRING_HEAD_LIMIT = 128,
    PROBE_LIMIT = 256,
    PERTURB_SHIFT = 5,
};

static bool open_keys(const struct python_objects *objects, uint64_t keys, struct python_dict *dict)
{
    const struct python_layout *layout = &objects->runtime.layout;
    *dict = (struct python_dict){.keys = keys, .entry_size = HASHED_ENTRY};
    if (layout->keys_kind >= 0) {
        uint64_t kind = python_field(objects, keys, layout->keys_kind, 1);
        uint64_t log_size = python_field(objects, keys, layout->keys_size, 1);
        if (kind > KIND_LIMIT || log_size > LOG_SIZE_LIMIT)
            return false;
        dict->size = (uint64_t)1 << log_size;
        dict->entry_size = kind == KIND_GENERAL ? HASHED_ENTRY : STRING_ENTRY;
    } else {
        dict->size = python_field(objects, keys, layout->keys_size, 8);
    }
    dict->index_size = dict->size <= UINT8_MAX    ? 1
                       : dict->size <= UINT16_MAX ? 2
                       : dict->size <= UINT32_MAX ? 4
                                                  : 8;
    dict->value_count = dict->count = python_field(objects, keys, layout->keys_count, 8);
    dict->indexes = keys + layout->keys_indexes;
    dict->entries = dict->indexes + dict->size * dict->index_size;
    return keys && dict->size && !(dict->size & (dict->size - 1)) && dict->count <= dict->size;
}

bool python_dict_open_split(const struct python_objects *objects, uint64_t keys, uint64_t values,
                            struct python_dict *dict)
{
    const struct python_layout *layout = &objects->runtime.layout;
    if (!values || !open_keys(objects, keys, dict))
        return false;
    dict->values = values + layout->values_items;
    if (layout->values_capacity >= 0)
        dict->value_count = python_field(objects, values, layout->values_capacity, 1);
    return true;
}

bool python_dict_open(const struct python_objects *objects, uint64_t object,
                      struct python_dict *dict)
{
    if (!python_is(objects, object, PYTHON_TYPE_DICT))
        return false;
    uint64_t keys = python_pointer(objects, object, objects->runtime.layout.dict_keys);
    uint64_t values = python_pointer(objects, object, objects->runtime.layout.dict_values);
    return values ? python_dict_open_split(objects, keys, values, dict)
                  : open_keys(objects, keys, dict);
}

/* Every kind of entry ends with the key and the value. */
static uint64_t key_slot(const struct python_dict *dict, uint64_t index)
{
    return dict->entries + (index + 1) * dict->entry_size - 2 * sizeof(uint64_t);
}

static uint64_t key_at(const struct python_objects *objects, const struct python_dict *dict,
                       uint64_t index)
{
    return index < dict->count ? python_pointer(objects, key_slot(dict, index), 0) : 0;
}

bool python_dict_entry(const struct python_objects *objects, const struct python_dict *dict,
                       uint64_t index, struct python_entry *entry)
{
    entry->key = key_at(objects, dict, index);
    entry->slot = dict->values ? dict->values + index * sizeof(uint64_t)
                               : key_slot(dict, index) + sizeof(uint64_t);
    entry->value =
        entry->key && index < dict->value_count ? python_pointer(objects, entry->slot, 0) : 0;
    return entry->value;
}

static bool spells(const struct python_layout *layout, struct reader head, const char *text)
{
    uint32_t plain = (uint32_t)(layout->string_compact | layout->string_ascii);
    size_t length = strlen(text);
    if ((reader_field(&head, (size_t)layout->string_state, 4) & plain) != plain ||
        reader_field(&head, (size_t)layout->string_length, 8) != length)
        return false;
    reader_bytes(&head, (size_t)layout->string_ascii_data);
    const uint8_t *characters = reader_bytes(&head, length);
    return characters && memcmp(characters, text, length) == 0;
}

/* The hash of a string depends on the process's secret, so the keys themselves are compared. */
static bool search_batch(const struct python_objects *objects, const struct python_dict *dict,
                         uint64_t first, size_t count, struct python_key *key)
{
    const struct python_layout *layout = &objects->runtime.layout;
    size_t size = MIN((size_t)layout->string_ascii_data + strlen(key->text), STRING_HEAD_LIMIT);
    uint8_t heads[SEARCH_BATCH][STRING_HEAD_LIMIT];
    struct memory_range ranges[SEARCH_BATCH];
    for (size_t i = 0; i < count; i++) {
        uint64_t object = key_at(objects, dict, first + i);
        ranges[i] = (struct memory_range){object, object ? size : 0, heads[i], 0};
    }
    memory_gather(objects->live, ranges, count);
    for (size_t i = 0; i < count; i++) {
        if (spells(layout, reader_over(heads[i], ranges[i].copied), key->text)) {
            key->object = ranges[i].address;
            key->index = first + i;
            return true;
        }
    }
    return false;
}

static bool search(const struct python_objects *objects, const struct python_dict *dict,
                   struct python_key *key)
{
    /* Entries are only ever appended, until the table is built anew. */
    bool resumes = key->absent_from == dict->keys && key->searched <= dict->count &&
                   key_at(objects, dict, key->searched - 1) == key->last;
    uint64_t end = MIN(dict->count, SEARCH_LIMIT);
    for (uint64_t first = resumes ? key->searched : 0; first < end; first += SEARCH_BATCH)
        if (search_batch(objects, dict, first, MIN(end - first, SEARCH_BATCH), key))
            return true;
    key->last = key_at(objects, dict, end - 1);
    key->absent_from = key->last ? dict->keys : 0;
    key->searched = end;
    return false;
}

bool python_dict_find(const struct python_objects *objects, const struct python_dict *dict,
                      struct python_key *key, struct python_entry *entry)
{
    bool known = key->object && key_at(objects, dict, key->index) == key->object;
    return (known || search(objects, dict, key)) &&
           python_dict_entry(objects, dict, key->index, entry);
}

bool python_dict_find_integer(const struct python_objects *objects, const struct python_dict *dict,
                              uint64_t key, struct python_entry *entry)
{
    uint64_t hash = key % HASH_MODULUS;
    uint64_t empty = UINT64_MAX >> (64 - 8 * dict->index_size);
    uint64_t place = hash;
    uint64_t perturb = hash;
    for (size_t probe = 0; probe < PROBE_LIMIT && dict->entry_size == HASHED_ENTRY; probe++) {
        place &= dict->size - 1;
        uint64_t index =
            python_field(objects, dict->indexes + place * dict->index_size, 0, dict->index_size);
        if (index == empty)
            return false;
        if (index < dict->count &&
            python_pointer(objects, dict->entries + index * HASHED_ENTRY, 0) == hash)
            return python_dict_entry(objects, dict, index, entry);
        perturb >>= PERTURB_SHIFT;
        place = place * 5 + perturb + 1;
    }
    return false;
}

uint64_t python_dict_get(const struct python_objects *objects, uint64_t object,
                         struct python_key *key)
{
    struct python_dict dict;
    struct python_entry entry;
    return python_dict_open(objects, object, &dict) && python_dict_find(objects, &dict, key, &entry)
               ? entry.value
               : 0;
}
