/* Chooses the best engines that we are permitted, and says what had to be given up. */
#pragma once

#include "recorder/engine_start.h"

enum engine {
    ENGINE_AUTO,
    ENGINE_BPF,
    ENGINE_PERF,
    ENGINE_PREEMPT,
    ENGINE_READ,
    ENGINE_PTRACE,
};

/* By the enum's values, then NULL. */
const char *engine_name(size_t engine);

/* Which native frames a stack has. */
enum native_detail {
    NATIVE_NONE,
    NATIVE_CALLED, /* Without those that start the interpreter or only pass on its calls. */
    NATIVE_ALL,
};

enum {
    /* The kernel throttles timers that are much faster, and says nothing. */
    HIGHEST_EVENT_RATE = 20000
};

struct engine_wishes {
    enum engine engine;
    double rate;
    enum native_detail native;
    bool kernel; /* It needs `native`. */
    /* Have these too where that takes no ptrace, and say nothing where they cannot be had. */
    bool native_if_free, kernel_if_free;
    bool may_stop;
    bool needs_still_thread; /* To read more than its frames, which no event allows. */
    bool is_urgent;          /* The job has just begun, so ticks may stand in at first. */

    bool is_continuous; /* For all of a machine's processes, most of them idle. */

    const struct perf_event *events; /* Borrowed. With none, time is sampled. */
    size_t event_count;
    bool keeps_time; /* Beside them. */
    uint64_t period; /* Events for each sample, or 0 to aim at `rate`. */
};

/* All zeroes may be deinitialised. */
struct engines {
    enum engine main;
    enum engine at_ticks;        /* For the threads that `events` does not have. */
    struct event_engine *events; /* Or NULL. */
    struct engine_start *start;  /* Set until that has started. */
    enum native_detail native;
    bool kernel, sleepers_kernel;
    bool serves_jvms, stops_jvms; /* The second: with ptrace, although `at_ticks` is another. */

    double rate;
    bool samples_time, is_continuous;
    perf_event_list others; /* With the scopes that we are permitted. */
    uint64_t period;

    struct error shortfall; /* Something was asked for that cannot be had; else empty. */
};

/* Fails if the engine or an event that was named cannot be had. The error gives the fix. */
MUST_CHECK bool engines_choose(struct engines *engines, const struct engine_wishes *wishes,
                               struct error *error);
void engines_deinit(struct engines *engines);

/*
 * Whether `start` has come to its end just now. If it gave less than was expected, `shortfall` says
 * so, and `events` may still be NULL.
 */
bool engines_finish_start(struct engines *engines);

/*
 * Java frames take a running thread's registers, which `preempt` cannot give. So once there is a
 * JVM, this adds `perf` or else `ptrace`, if `auto` had left them out, and sets `shortfall` anew.
 */
void engines_serve_jvms(struct engines *engines, const struct engine_wishes *wishes);
