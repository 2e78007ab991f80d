/* One perf event, counted on some threads and on whatever they start. */
#pragma once

#include "capture/counts.h"
#include "capture/perf_open.h"
#include "target/proc.h"

/* All zeroes is a closed one. */
struct perf_counter {
    VECTOR(int) descriptors;
    struct perf_reading baseline;
};

/*
 * It counts on every thread that is still alive, or else is left closed, since a sum over some of
 * them would pass for the whole. `attributes` says whether it is inherited and when it is enabled.
 */
MUST_CHECK bool counter_open(struct perf_counter *counter, struct perf_event_attr attributes,
                             const pid_list *threads, enum perf_failure *failure);
void counter_close(struct perf_counter *counter);

/* Counts from here on. */
void counter_begin(struct perf_counter *counter);

/* It includes threads and children that have ended. */
MUST_CHECK bool counter_read(const struct perf_counter *counter, struct perf_reading *reading);
