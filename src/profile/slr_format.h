/* The constants of the .slr file, shared by its writer and reader. See docs/recording-format.md. */
#pragma once

#include "base/common.h"

#define SLR_MAGIC "\x89SLR\r\n\x1a\n"
#define SLR_HEADER SLR_MAGIC "\x01\0\0\0" /* With SLR_VERSION. */

enum {
    SLR_MAGIC_SIZE = 8,
    SLR_HEADER_SIZE = 12,
    SLR_VERSION = 1,
    SLR_BLOCK_LIMIT = 16 << 20, /* Of a block's payload, before and after decompression. */
    SLR_WINDOW_LOG_LIMIT = 23,
    SLR_LABEL_LIMIT = 1024, /* Labels in one set. */
};

enum slr_block_kind {
    SLR_BLOCK_SEGMENT = 1,    /* Empties the tables and begins a new zstd stream. */
    SLR_BLOCK_RECORDS = 2,    /* The next piece of that stream. */
    SLR_BLOCK_SUPERSEDED = 3, /* The writer has gone on in another file. */
};

struct slr_block_header {
    uint32_t kind;
    uint32_t length;   /* Of the payload that follows. */
    uint64_t checksum; /* XXH3 of the payload, seeded with kind << 32 | length. */
};

enum slr_record_kind {
    SLR_STRING = 1,
    SLR_FRAME = 2,
    SLR_STACK = 3,
    SLR_LABELS = 4,
    SLR_SAMPLE = 5,
    SLR_COUNTER = 6,
    SLR_EVENT = 7,
};
