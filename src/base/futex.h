/* Sleeping until another of our threads changes a word. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

#define NO_DEADLINE UINT64_MAX

/* Returns once `*word` is not `value`, or clock_now() has reached `deadline`. */
void futex_wait_while(atomic_uint *word, unsigned value, uint64_t deadline);
void futex_wake(atomic_uint *word);
