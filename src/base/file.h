/* Whole reads and writes on descriptors. These leave the cause of a failure in errno. */
#pragma once

#include <dirent.h>

#include "base/buffer.h"

/* Fewer than `length` bytes only at the end of the file; -1 on failure. */
ssize_t file_read(int descriptor, void *data, size_t length);
bool file_write(int descriptor, const void *data, size_t length);

/* Replaces `contents` with the first `limit` bytes of the file at `path`, as openat finds it. */
bool file_load(int directory, const char *path, size_t limit, struct buffer *contents);

/* Lists an open folder from its start, or gives NULL. The descriptor stays the caller's. */
DIR *file_list(int folder);

/*
 * Opens for reading what was opened with O_PATH, if it is a regular file: opening a pipe or a
 * device could block or do harm. Closes `located`, which may be -1.
 */
int file_reopen_regular(int located);

/* Whether this errno is for want of descriptors or memory, and so says nothing about the file. */
bool file_is_shortage(int number);
