/* Dictionaries, and the attributes that an instance keeps in the manner of one. */
#pragma once

#include "runtime/python/objects.h"

struct python_dict {
    uint64_t keys;
    uint64_t indexes, entries;
    uint64_t values; /* Of a split table, whose keys are shared; else 0. */
    uint64_t size;   /* Of the hash table. */
    uint64_t count;  /* Entries, the deleted ones too. */
    uint64_t value_count;
    uint32_t index_size, entry_size;
};

struct python_entry {
    uint64_t key, value;
    uint64_t slot; /* Where the pointer to the value is. */
};

/*
 * A string key, and what the last search for it has learned, which makes the next one quick whether
 * it was there or not. Set `text`, which is short and ASCII, and leave the rest zero.
 */
struct python_key {
    const char *text;
    uint64_t object, index;               /* As it was last found. */
    uint64_t absent_from, searched, last; /* It is not among the first entries of these keys. */
};

/* Fails unless the object is a dict. */
bool python_dict_open(const struct python_objects *objects, uint64_t object,
                      struct python_dict *dict);

/* An instance's values without a dict, against the keys that its class shares. */
bool python_dict_open_split(const struct python_objects *objects, uint64_t keys, uint64_t values,
                            struct python_dict *dict);

/* Each fails for an entry that is deleted or has no value. */
bool python_dict_entry(const struct python_objects *objects, const struct python_dict *dict,
                       uint64_t index, struct python_entry *entry);
bool python_dict_find(const struct python_objects *objects, const struct python_dict *dict,
                      struct python_key *key, struct python_entry *entry);

/* For a dict whose keys are all ints: only the hash is compared. */
bool python_dict_find_integer(const struct python_objects *objects, const struct python_dict *dict,
                              uint64_t key, struct python_entry *entry);

/* The value for `key` in the dict object, or 0. */
uint64_t python_dict_get(const struct python_objects *objects, uint64_t object,
                         struct python_key *key);
