/*
 * Files as a process sees them. The job chooses what its links point at, so we follow them
 * ourselves, and neither a link nor ".." leads out of its root.
 */
#pragma once

#include "target/process.h"

/* Whether `path`, absolute or relative, exists. */
bool root_has_file(const struct process *process, const char *path);

/* As file_load, for a regular file only: opening a pipe or a device could block or do harm. */
bool root_load_file(const struct process *process, const char *path, size_t limit,
                    struct buffer *contents);

/* A descriptor for reading a regular file, or -1. */
int root_open_file(const struct process *process, const char *path);

/* The same in two steps, of which only the first needs the process. Free the absolute path. */
char *root_absolute(const struct process *process, const char *path);
int root_open_below(int root, const char *path);

/* Anything below the root, opened with O_PATH; or -1. */
int root_locate_below(int root, const char *path);
