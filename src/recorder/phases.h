/*
 * Tells which phase a Flyte entrypoint is in, from its stacks and its children, and writes a
 * `phase` event at each change. Nothing has to be loaded into the job for that.
 */
#pragma once

#include "recorder/journal.h"

/* Each may follow any other until the task begins. From then on they only go forward. */
enum phase {
    PHASE_NONE,
    PHASE_DOWNLOAD,
    PHASE_UNPACK,
    PHASE_IMPORTS,
    PHASE_TASK,
    PHASE_UPLOAD,
};

/* All zeroes is one that has seen nothing. Of several entrypoints, it follows the first. */
struct phase_tracker {
    pid_t launcher, executor; /* pyflyte-fast-execute; the process that runs the task. Or 0. */
    enum phase phase;
    uint64_t since;
};

/* After each tick. */
void phase_tracker_tick(struct phase_tracker *tracker, struct journal *journal,
                        struct family *family, uint64_t now);

/* Writes the present phase with the time that it began, as a new segment needs. */
void phase_tracker_repeat(const struct phase_tracker *tracker, struct journal *journal);

/* Of the present phase, or NULL. */
const char *phase_tracker_name(const struct phase_tracker *tracker);
