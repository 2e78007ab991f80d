/* A recording that is being turned into some format: read once in sum, and again in order. */
#pragma once

#include "analysis/aggregate.h"
#include "base/error.h"

struct recording {
    int descriptor;   /* Seekable, and the caller's. */
    const char *name; /* For messages. */
    /* Told of the bytes read so far in each pass. May be NULL. */
    void (*report_progress)(void *recording, uint64_t bytes_read);

    /* Set by recording_load. */
    struct aggregate aggregate;
    uint64_t length; /* Of the whole blocks. What is appended later is never read. */
    bool torn;
    unsigned passes; /* Those finished. */
};

/* Fills in the aggregate. Call recording_deinit even if it fails. */
MUST_CHECK bool recording_load(struct recording *recording, bool keeps_labels, struct error *error);
void recording_deinit(struct recording *recording);

/* Sends the same records to `sink`, with the ids of the aggregate's tables. */
MUST_CHECK bool recording_replay(struct recording *recording, struct sink sink,
                                 struct error *error);

/* The job's title, or a stand-in. */
const char *recording_title(const struct recording *recording);
