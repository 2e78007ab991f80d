/* Puts the source lines of sampled frames into the recording, as `source` events. */
#pragma once

#include "recorder/journal.h"
#include "recorder/source_reader.h"

/* All zeroes keeps no source, and may be given to every function. */
struct sources {
    struct journal *journal;
    struct family *family;
    struct sink output;
    struct source_reader *reader;
    VECTOR(bool) asked_stacks;
    VECTOR(bool) asked_frames;
    VECTOR(frame_id) wanted;

    /* A request costs hundreds of microseconds, and these spare most. */
    struct map written; /* By file and line. */
    struct map absent;  /* By file and pid. */
};

/* Returns the sink for the journal: it passes everything on to `output`, and sees the samples. */
struct sink sources_init(struct sources *sources, struct journal *journal, struct family *family,
                         struct sink output);
void sources_deinit(struct sources *sources);

/* After each tick: asks for what the threads were seen in, and writes what has been read. */
void sources_tick(struct sources *sources);

/* After the last sample: waits a moment for what is still being read, and writes it. */
void sources_finish(struct sources *sources);
