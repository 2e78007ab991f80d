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

/* Takes the blocks of a file that has its header already. */
struct slr_destination {
    void *context;
    /* Leaves the cause of a failure in errno. */
    bool (*write)(void *context, const void *blocks, size_t length, bool begins_segment);
    bool (*segment_is_full)(void *context); /* May be NULL. */
};

struct slr_writer *slr_writer_create_for(struct slr_destination destination, const char *name,
                                         const struct tables *tables);

/* Spends more time and memory on a smaller file. Call it before the first record. */
void slr_writer_compress_harder(struct slr_writer *writer);

/* Does not flush. */
void slr_writer_destroy(struct slr_writer *writer);

/* Where to send records. A failure to write shows at the next flush. */
struct sink slr_writer_sink(struct slr_writer *writer);

/* After a failure the file ends with its last whole block, and nothing more is written. */
MUST_CHECK bool slr_writer_flush(struct slr_writer *writer, struct error *error);

/* Flushes and ends the segment. The caller must empty the tables before the next record. */
void slr_writer_end_segment(struct slr_writer *writer);

/* Whether the destination would like the segment to end. */
bool slr_writer_is_full(const struct slr_writer *writer);

/* Ends a file whose writer goes on in another, for those who have it open. It may fail unnoticed.
 */
void slr_mark_superseded(int descriptor);
