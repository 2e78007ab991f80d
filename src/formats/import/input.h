/* The bytes of another tool's file: gunzipped, and as UTF-8 if a byte order mark says UTF-16. */
#pragma once

#include <zlib.h>

#include "base/buffer.h"
#include "profile/slr_reader.h"

/* Each error is a cause and a remedy, to which the caller adds the file's name. */
struct input {
    struct buffer window; /* What has been read. */
    size_t position;      /* In the window: what comes before it has been used. */
    uint64_t line_number; /* Of the last line given. */
    bool failed;          /* `error` says why. */
    bool torn;            /* The gzip stream stops short. */

    gzFile file;
    struct slr_progress *progress;
    struct error *error;
    uint64_t unpacked;
    enum {
        ENCODING_BYTES,
        ENCODING_UTF16_LITTLE,
        ENCODING_UTF16_BIG,
    } encoding;
    struct buffer undecoded;
    char newline;
};

/* Fills the window with the file's beginning. Call input_deinit even if it fails. */
MUST_CHECK bool input_open(struct input *input, int descriptor, struct slr_progress *progress,
                           struct error *error);
void input_deinit(struct input *input);

/* Drops what has been used, and appends more. False at the end, or on failure. */
bool input_fill(struct input *input);

/*
 * The next line, without its ending and trailing blanks, and terminated. It lasts until the next
 * call. NULL at the end, or on failure. The last line of a torn file is not given.
 */
char *input_line(struct input *input, size_t *length);
