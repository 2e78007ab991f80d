/* Time, in nanoseconds throughout. */
#pragma once

#include "base/common.h"

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Monotonic. */
uint64_t clock_now(void);

/* Since the Unix epoch. */
uint64_t clock_wall(void);

/* What the calling thread has used of a CPU. */
uint64_t clock_thread_time(void);

/* Returns once clock_now() has reached `deadline`. */
void clock_sleep_until(uint64_t deadline);

struct timespec clock_timespec(uint64_t nanoseconds);
uint64_t clock_nanoseconds(struct timespec time);
double clock_seconds(uint64_t nanoseconds);
