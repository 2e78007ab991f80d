/*
 * Python objects in another process: their types, and the simplest of them.
 *
 * The process runs meanwhile, so any pointer may lead to freed memory. Nothing here trusts one, and
 * an address of 0 stands for whatever could not be read; passing that on fails in turn.
 */
#pragma once

#include "runtime/python/strings.h"
#include "target/block_cache.h"

/* Bits of tp_flags. */
enum python_type_flag {
    PYTHON_TYPE_INLINE_VALUES = 1 << 2, /* From 3.13. */
    PYTHON_TYPE_MANAGED_DICT = 1 << 4,  /* From 3.11. */
    PYTHON_TYPE_INTEGER = 1 << 24,
    PYTHON_TYPE_LIST = 1 << 25,
    PYTHON_TYPE_TUPLE = 1 << 26,
    PYTHON_TYPE_STRING = 1 << 28,
    PYTHON_TYPE_DICT = 1 << 29,
};

enum {
    PYTHON_TYPE_NAME_SIZE = 128
};

/* It refers to itself, so it stays where it is once it has been reset. */
struct python_objects {
    struct python_runtime runtime; /* Its memory is the cache. */
    const struct memory *live;
    struct block_cache cache;
};

/* The sizes are those of block_cache_init. Reset it before use. */
void python_objects_init(struct python_objects *objects, size_t block_size, size_t block_count);
void python_objects_deinit(struct python_objects *objects);

/* Forgets what has been read. */
void python_objects_reset(struct python_objects *objects, const struct python_runtime *runtime);

/* The field at `offset` in the structure at `base`. 0 if either is absent. */
uint64_t python_field(const struct python_objects *objects, uint64_t base, int64_t offset,
                      size_t size);
uint64_t python_pointer(const struct python_objects *objects, uint64_t base, int64_t offset);

uint64_t python_type_of(const struct python_objects *objects, uint64_t object);
uint64_t python_type_flags(const struct python_objects *objects, uint64_t type);

/* Whether the object is of that built-in type, or of a subclass. */
bool python_is(const struct python_objects *objects, uint64_t object, enum python_type_flag kind);

/* Fails unless the name is readable and not empty. */
bool python_type_name(const struct python_objects *objects, uint64_t type,
                      char name[static PYTHON_TYPE_NAME_SIZE]);
bool python_type_is_named(const struct python_objects *objects, uint64_t type, const char *name);

/* `type`, or the nearest of its bases, that has this name. */
uint64_t python_base_named(const struct python_objects *objects, uint64_t type, const char *name);

struct python_integer {
    uint64_t magnitude; /* Unless it is too big. */
    bool negative;
    bool too_big; /* 2^60 or more. */
};

/* The caller knows that the object is an int. */
bool python_integer_read(const struct python_objects *objects, uint64_t object,
                         struct python_integer *integer);

/* The address and number of the items of a list or a tuple. Fails for anything else. */
bool python_sequence_locate(const struct python_objects *objects, uint64_t object, uint64_t *items,
                            uint64_t *count);
