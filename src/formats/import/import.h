/* Reads any profile that we know, ours or another tool's, and tells which by its content. */
#pragma once

#include "base/buffer.h"
#include "profile/slr_reader.h"

/*
 * As slr_read, to which it passes a recording. The descriptor must be seekable, and is read from
 * its position. Reading a file again gives the same records and the same `progress->bytes_read`.
 *
 * Another tool's file is read whole before `sink` gets anything, so one that fails sends nothing.
 * What was malformed and left out is appended to `warnings`, which may be NULL: each is a line that
 * names the file and the place, for the user to see.
 *
 * Its `start` event has one more attribute, `view`: the one to show if the user names none, which
 * is "cpu", "wall", "gil" or the name of an event. Its outcome is of the kind `unknown`. What is
 * not time, such as pprof's alloc_space, comes as event samples. Samples that have no times are at
 * time 0, with a `duration` of 0 whatever their count.
 */
MUST_CHECK bool import_read(int descriptor, const char *name, struct tables *tables,
                            struct sink sink, struct slr_progress *progress,
                            struct buffer *warnings, struct error *error);

/* import_read refuses a file that begins so and is longer than this, which is 0 if it is no
 * profile. */
uint64_t import_size_limit(const char *head, size_t length);

/* Whether a file that nobody named begins as a profile does, and not as a log or other data. */
bool import_is_profile(const char *path);
