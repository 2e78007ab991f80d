/* Whether a sleeping thread waits for the GIL. */
#pragma once

#include "runtime/python/thread_states.h"

/* `futex` is the address that the thread sleeps on. Any interpreter's GIL counts. */
bool python_futex_is_gil(const struct python_runtime *runtime, const struct python_threads *states,
                         uint64_t futex, uint64_t stack_pointer);
