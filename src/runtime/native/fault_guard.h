/*
 * Reading a mapped file that somebody else can change. If it is cut short, a read raises SIGBUS,
 * and if it is rewritten, what a library has checked no longer holds.
 */
#pragma once

#include "base/common.h"

/*
 * Calls `work`, and returns false if a bad access ended it. No scope guard runs then, so `work`
 * should keep what it allocates in `context`. Faults elsewhere end the process as ever.
 */
bool fault_guard_run(void (*work)(void *context), void *context);

/* The same, and ends it too once it has had that much CPU time. So it must not allocate or lock. */
bool fault_guard_run_within(uint64_t nanoseconds, void (*work)(void *context), void *context);
