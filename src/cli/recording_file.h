/*
 * The recording of `run` or `watch` on disk, kept within a size if there is one.
 *
 * Near that size, a thread of its own makes a new file: a digest of the old segments, and a copy of
 * the recent ones. Blocks go to both files while the new one is renamed over the old, so the path
 * leads at every moment to a whole and current recording.
 */
#pragma once

#include "base/place.h"
#include "profile/slr_writer.h"

#define SMALLEST_MAX_SIZE (64 * KIB)

struct recording_file;

/*
 * Creates it, locked and with its header, and keeps an earlier one under another name. A `limit`
 * of 0 is none. No thread is started until blocks are written, so the caller may fork. `path` is
 * for messages.
 */
struct recording_file *recording_file_create(const struct place *place, const char *path,
                                             uint64_t limit, struct error *error);

/* If blocks were written, call recording_file_finish first. */
void recording_file_destroy(struct recording_file **pointer);

/* For a forked process to close its copy. */
int *recording_file_descriptor(struct recording_file *file);

struct slr_destination recording_file_destination(struct recording_file *file);

/* Ends any compaction, and tells readers that no more will come. */
void recording_file_finish(struct recording_file *file);

/* A descriptor with a position of its own, for the caller to close; or -1. From any thread. */
int recording_file_read(const struct recording_file *file, struct error *error);

/* Whether the file is on tmpfs, and could take memory worth a mention. */
bool recording_file_takes_memory(const struct recording_file *file);

/* After recording_file_finish: the highest size that it has had. */
uint64_t recording_file_peak(const struct recording_file *file);
