/* One piece of work at a time, on a thread of its own, for a caller that cannot wait long. */
#pragma once

#include <pthread.h>

#include "base/futex.h"

/* All zeroes is one that is not under way. */
struct errand {
    bool is_under_way;
    atomic_uint is_done;
    pthread_t thread;
    void (*work)(void *context);
    void *context;
};

/* Fails if no thread can be had. */
bool errand_start(struct errand *errand, void (*work)(void *context), void *context);

/* Returns whether none is under way any more. `deadline` may be 0, or NO_DEADLINE. */
bool errand_finish(struct errand *errand, uint64_t deadline);
