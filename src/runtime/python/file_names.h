/* Short names for source files, and whose code they hold. */
#pragma once

#include "profile/python_paths.h"

/* The job's file system. `exists` may be NULL where it cannot be seen. */
struct python_files {
    const void *context;
    bool (*exists)(const void *context, const char *path);
};

/*
 * The path from the top-level package down: folders are kept while they have an __init__.py. A
 * file that can no longer be seen is cut after the library folder that it is in, if any.
 */
const char *python_short_file(const char *path, struct python_files files);
