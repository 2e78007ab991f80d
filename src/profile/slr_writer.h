/* Writes a recording as it happens. What has been flushed survives our death. */
#pragma once

#include "base/error.h"
#include "profile/records.h"

struct slr_writer;

/*
 * Writes the file's header to `descriptor`, which stays the caller's. `name` is for messages.
 * Records refer to `tables`, whose new entries are written ahead of them.
 */
struct slr_writer *slr_writer_create(int descriptor, const char *name, const struct tables *tables,
                                     struct error *error);

/* Does not flush. */
void slr_writer_destroy(struct slr_writer *writer);

/* Where to send records. A failure to write shows at the next flush. */
struct sink slr_writer_sink(struct slr_writer *writer);

/* After a failure the file ends with its last whole block, and nothing more is written. */
MUST_CHECK bool slr_writer_flush(struct slr_writer *writer, struct error *error);

/* Flushes and ends the segment. The caller must empty the tables before the next record. */
void slr_writer_end_segment(struct slr_writer *writer);
