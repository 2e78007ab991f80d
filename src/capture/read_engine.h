/*
 * The `read` engine: a bulk read from wherever we happen to run. The job does not notice it. It is
 * exact for a thread that sleeps throughout; a running one's frames are checked against each other.
 */
#pragma once

#include "capture/capture.h"

struct read_engine {
    struct snapshot *first, *second;
    struct python_stack later;
};

void read_engine_init(struct read_engine *engine);
void read_engine_deinit(struct read_engine *engine);

/* After capture_judge. The result is never CAPTURE_PENDING. */
void read_engine_capture(struct read_engine *engine, struct capture *capture);

/* Walks the thread again: how many of the captured stack's outermost frames are still there. */
size_t read_engine_confirm(struct read_engine *engine, struct capture *capture);
