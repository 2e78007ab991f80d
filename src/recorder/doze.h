/*
 * Spares a tick the processes that have nothing to tell it, where only time on a CPU is wanted.
 *
 * If each thread that runs has a timer, the timers take every sample. Without timers, a tick only
 * asks whether one of the threads that ran lately can run now. To notice any other thread, the
 * process's CPU clock is read a few times a second. A process whose threads or children come and go
 * dozes less and less.
 */
#pragma once

#include "target/threads.h"

/* All zeroes is awake. */
struct doze {
    bool is_on;
    bool polls;     /* There are no timers. The caller sets this. */
    bool has_slept; /* Ticks have passed it over since doze_consider. */
    bool has_run;   /* Too little to wake it. The caller clears this. */
    uint64_t changes, settled_since, wariness;
    uint64_t began, peek_due, look_due, cpu_time, waking_time;
};

/* At each tick. Whether the process can go without a look. */
bool doze_continues(struct doze *doze, const struct threads *threads, uint64_t now);

/* With `has_slept`: whether each tick has asked after this thread. */
bool doze_has_polled(const struct doze *doze, const struct thread *thread);

/* Whether it has kept the same threads for long enough that each is worth a timer. */
bool doze_is_settled(const struct doze *doze, uint64_t now);

/*
 * After a look. `changes` rises with anything new in the process, and `is_covered` says that the
 * threads that have run have timers, or with `polls`, that they sleep.
 */
void doze_consider(struct doze *doze, const struct threads *threads, uint64_t changes,
                   bool is_covered, uint64_t interval, uint64_t now);
