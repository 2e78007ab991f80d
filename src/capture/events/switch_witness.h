/*
 * Tells that a thread is off every CPU, and with which registers it left. The kernel writes each of
 * its context switches into a small ring, so asking costs no system call.
 */
#pragma once

#include "capture/events/event_registers.h"
#include "capture/events/perf_ring.h"
#include "capture/perf_open.h"

struct departure {
    uint64_t position; /* In the ring. */
    uint64_t time;
    bool was_preempted; /* It did not go to sleep. */
    uint64_t registers[PERF_REGISTER_WORDS];
};

/* Unmapping the ring ends it. It needs leave to sample the kernel. */
bool switch_witness_open(struct perf_ring *ring, pid_t tid, enum perf_failure *failure);

/* Fails if the thread is on a CPU. */
bool switch_witness_departure(const struct perf_ring *ring, struct buffer *scratch,
                              struct departure *departure);

/* Whether the thread has not been back since. */
bool switch_witness_holds(const struct perf_ring *ring, const struct departure *departure);
