/* Asking the scheduler to run our own threads promptly. It needs no privilege. */
#pragma once

#include <pthread.h>

#include <sched.h>

#include "base/common.h"

/*
 * From Linux 6.12, a thread with a shorter slice than the running one's takes the CPU on waking.
 * Earlier kernels ignore this. It also makes the calling thread's timers exact.
 */
void scheduling_ask_for_slice(uint64_t nanoseconds);

/* Fails if the CPU is outside our cpuset. */
bool scheduling_start_pinned(pthread_t *thread, int cpu, void *(*run)(void *), void *argument);

/* Call before telling it to end, since the job may never leave it its CPU. */
void scheduling_unpin(pthread_t thread);

/* Keeps the calling thread to the process's other CPUs, or to all of them if there is none. */
void scheduling_avoid(const cpu_set_t *busy);
