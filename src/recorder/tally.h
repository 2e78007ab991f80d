/*
 * Counts events over an interval, each by the best means that is permitted: perf, else perf in user
 * space alone, else the kernel's accounts in /proc. What had to be given up is put in `warnings`.
 */
#pragma once

#include "capture/counters.h"
#include "target/accounts.h"
#include "target/throttling.h"

/* All zeroes is an empty one. */
struct tally {
    struct accounts accounts; /* The caller adds the processes. */
    struct throttling throttling;
    VECTOR(struct count) counts;          /* One for each event, in order. */
    VECTOR(struct perf_counter) counters; /* Likewise. */
    VECTOR(char *) warnings;
    size_t thread_count; /* At the beginning. */
    uint64_t began;

    /* After tally_finish. */
    uint64_t elapsed;
    struct usage usage;
};

void tally_deinit(struct tally *tally);

void tally_warn(struct tally *tally, const char *format, ...) PRINTF_LIKE(2);

/* With `at_exec`, perf counts from the process's next exec. It lifts our limit on open files. */
void tally_begin(struct tally *tally, const perf_event_list *events, bool at_exec);

/* To be called at intervals, since a process or a cgroup that ends takes its figures with it. */
void tally_look(struct tally *tally);

/* Fills in the counts. With `used`, the launched `job` has ended, as for accounts_settle. */
void tally_finish(struct tally *tally, pid_t job, const struct rusage *used);
