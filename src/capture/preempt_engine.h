/*
 * The `preempt` engine: exact stacks of running threads, without tracing.
 *
 * A copier thread is pinned to each CPU that the job has used. Waking it displaces whatever runs
 * there, which then stands still for one bulk read. Unlike a ptrace stop, that cuts no system call,
 * and nothing is left to undo if we die. All else, naming included, happens on the caller's CPU.
 */
#pragma once

#include "capture/capture.h"

struct preempt_engine;

/* Use it from one thread only, whose affinity it narrows to the CPUs that the job leaves free. */
struct preempt_engine *preempt_engine_create(void);
void preempt_engine_destroy(struct preempt_engine *engine);

/* A capture keeps the calling thread off the job's CPUs. This lets it onto all of its own again. */
void preempt_engine_rest(struct preempt_engine *engine);

/*
 * Why the engine cannot take this thread, as words that follow "because", or NULL if it can. It is
 * "" for a thread that has yet to run, which is not worth telling.
 */
const char *preempt_engine_obstacle(struct preempt_engine *engine, const struct capture *capture);

/*
 * Captures threads that have no obstacle, all CPUs at once. What it cannot get stays pending, also
 * when a copier has not been let onto its CPU within `patience` nanoseconds.
 */
void preempt_engine_capture(struct preempt_engine *engine, struct capture *const *captures,
                            size_t count, uint64_t patience);
