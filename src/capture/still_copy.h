/* Copies a thread from the CPU that it would otherwise be running on, and proves that it stood
 * still. */
#pragma once

#include "capture/capture.h"

/* The moment of one visit to a CPU. */
struct visit {
    struct snapshot *snapshot;
    int cpu;
    bool contested; /* More than one thread may want this CPU, so see who had it before copying. */
    bool late;      /* Several threads may have had it since `runtime_when_posted` was read. */
    bool displaced; /* We were here already, and the thread is the one that we displaced. */
    bool from_afar; /* Another thread of ours has taken that CPU since the last look. */
};

/* Whether the last look at the thread will do for the proof, as it must for a visit from afar. */
bool still_copy_trusts_look(const struct thread *thread);

/* Leaves the result pending if the thread is on another CPU, or was caught between two frames. */
void still_copy(const struct visit *visit, struct capture *capture);
