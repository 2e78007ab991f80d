/* Takes one observation of every thread that is due, with the best engine for each. */
#pragma once

#include "capture/preempt_engine.h"
#include "capture/ptrace_engine.h"
#include "capture/read_engine.h"
#include "recorder/event_sampler.h"

struct sampler {
    bool wants_waiting;
    const struct engines *engines;
    uint64_t interval; /* Between samples; 0 for a single one. */
    /* Set when running threads had to be left to `read`: the words that follow "because". */
    const char *fallback_reason;
    /* Samples that the threads' CPU time shows to be missing. The caller takes them away. */
    uint64_t missed;
    bool starved; /* Set when even `read` missed some. */

    uint64_t last_look, last_needed, last_busy;
    uint64_t steady_since, changes;
    uint64_t aside_due;
    uint64_t slept_through; /* CPU time that doze.h has cost us, and is not in `missed` yet. */
    struct preempt_engine *preempt; /* Both are set only if JVMs alone are stopped. */
    struct ptrace_engine *ptrace;
    struct event_sampler events; /* In use if the engines have `events`. */
    struct native_copy copy;
    struct buffer kernel_stack;
    struct read_engine read;
    VECTOR(struct capture *) active;
};

/* Call these three from the same thread. The engines and the family must outlive it. */
void sampler_init(struct sampler *sampler, const struct engines *engines, struct tables *tables,
                  bool wants_waiting, uint64_t interval);
void sampler_deinit(struct sampler *sampler);

/* Call when engines_finish_start says so. */
void sampler_take_events(struct sampler *sampler, struct tables *tables);

/*
 * Sets the `observation` of the due threads. The family was looked at, at `now`, just before. A
 * thread that a timer has is observed only while it waits, unless this is a single sample.
 * `on_time` says that no tick was skipped since the last call.
 */
void sampler_observe(struct sampler *sampler, struct family *family, uint64_t now, bool on_time);
