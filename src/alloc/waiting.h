/* Waiting in the job, always with a bound. */
#pragma once

#include "alloc/library.h"
#include "base/clock.h"

/* All zeroes is a free one. */
struct lock {
    atomic_uint is_held;
    atomic_uint is_stuck; /* Someone has given up on the holder, so nobody else need wait. */
};

uint64_t waiting_now(void);
void waiting_pause(void);
bool waiting_for_lock(struct lock *lock);

/* Fails if the holder does not go on: a signal's handler may have stopped it, or jumped away. */
INLINE bool lock_take(struct lock *lock)
{
    return LIKELY(!atomic_exchange_explicit(&lock->is_held, 1, memory_order_acquire)) ||
           waiting_for_lock(lock);
}

INLINE void lock_release(struct lock *lock)
{
    atomic_store_explicit(&lock->is_stuck, 0, memory_order_relaxed);
    atomic_store_explicit(&lock->is_held, 0, memory_order_release);
}
