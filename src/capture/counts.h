/* What became of counting an event, and the arithmetic on it: scaling and ratios. */
#pragma once

#include "capture/perf_events.h"

enum count_status {
    COUNT_COUNTED,
    COUNT_NOT_SUPPORTED,
    COUNT_NOT_PERMITTED,
    COUNT_NOT_COUNTED, /* It never had its turn on the processor, or we had no descriptors. */
};

/* As read() gives it. The times advance only while a counted thread is on a CPU. */
struct perf_reading {
    uint64_t value;
    uint64_t enabled;
    uint64_t running; /* Less than `enabled` if events took turns on the processor's counters. */
};

struct count {
    struct perf_event event;
    enum event_scope scope; /* What was counted, which may be less than the event asks for. */
    enum count_status status;

    /* If it was counted. */
    bool from_proc; /* From the kernel's accounts of the processes, and not from perf. */
    uint64_t value; /* Scaled to the whole time. */
    uint64_t raw_value;
    double running_share;
};

/* Sets the status and the values from what perf counted. */
void count_scale(struct count *count, struct perf_reading reading);

enum ratio_kind {
    RATIO_NONE,
    RATIO_CPUS,       /* CPU time over elapsed time. */
    RATIO_PER_SECOND, /* Of CPU time, as in perf. */
    RATIO_GIGAHERTZ,
    RATIO_PER_CYCLE,
    RATIO_SHARE, /* From 0 to 1. */
};

struct ratio {
    enum ratio_kind kind;
    double value;
    const struct count *base; /* What it was divided by, or NULL for elapsed time. */
};

/* The ratio that perf shows beside `count`, as far as the others allow. */
struct ratio count_ratio(const struct count *count, const struct count *all, size_t length,
                         uint64_t elapsed);
