/* Records the starts, execs and ends that fall between two ticks, where perf is permitted. */
#pragma once

#include "capture/births.h"
#include "recorder/journal.h"

enum {
    LINEAGE_MEMORY = 64
};

/* All zeroes records nothing, and may be given to every function. */
struct lineage {
    struct births *births;
    struct birth_event latest[LINEAGE_MEMORY]; /* A ring, each with its command. */
    size_t count;
    struct birth_event ends[LINEAGE_MEMORY]; /* Another, of those that the journal has written. */
    size_t end_count;
};

void lineage_init(struct lineage *lineage);
void lineage_deinit(struct lineage *lineage);

/* After the look, and before journal_tick. */
void lineage_tick(struct lineage *lineage, struct journal *journal, const struct family *family,
                  uint64_t now);

void lineage_finish(struct lineage *lineage, struct journal *journal, const struct family *family);
