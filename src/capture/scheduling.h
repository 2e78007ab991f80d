/* Asking the scheduler to run our own threads promptly. It needs no privilege. */
#pragma once

#include "base/common.h"

/*
 * From Linux 6.12, a thread with a shorter slice than the running one's takes the CPU on waking.
 * Earlier kernels ignore this. It also makes the calling thread's timers exact.
 */
void scheduling_ask_for_slice(uint64_t nanoseconds);
