#include "alloc/waiting.h"

#include <time.h>

#define PAUSE (50 * MICROSECOND)

/* More than the holder may wait for the recorder. */
#define LONGEST_WAIT (6 * SECOND)

enum {
    SPINS = 2000
};

uint64_t waiting_now(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void waiting_pause(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, PAUSE}, 0L);
}

static bool try_lock(struct lock *lock)
{
    return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->is_held, 1, memory_order_acquire);
}

bool waiting_for_lock(struct lock *lock)
{
    for (int spin = 0; spin < SPINS && !lock->is_stuck; spin++)
        if (try_lock(lock))
            return true;
    for (uint64_t deadline = waiting_now() + LONGEST_WAIT; !lock->is_stuck; waiting_pause()) {
        if (try_lock(lock))
            return true;
        if (waiting_now() >= deadline)
            lock->is_stuck = 1;
    }
    return false;
}
