/* Finds CPython in an address space. */
#pragma once

#include "runtime/python/layout.h"
#include "target/mappings.h"

struct python_runtime {
    const struct memory *memory;
    uint64_t address; /* Of _PyRuntime. */
    struct python_layout layout;
    char version[32]; /* "3.12.3", with "t" appended for a free-threaded build. */
};

enum python_presence {
    PYTHON_FOUND,
    PYTHON_ABSENT,
    PYTHON_STARTING,    /* It is loaded, but no interpreter exists yet. */
    PYTHON_UNSUPPORTED, /* `error` says why. */
};

/*
 * Looks in every loaded image for the exported _PyRuntime. Where nothing is exported, it searches
 * the data of the executable and of libraries named after Python. It opens no file.
 */
enum python_presence python_runtime_find(struct python_runtime *runtime,
                                         const struct memory *memory, const mapping_list *mappings,
                                         const char *executable, struct error *error);
