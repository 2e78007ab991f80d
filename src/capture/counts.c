#include "capture/counts.h"

#include "base/clock.h"

#define CACHE_MISS ((uint64_t)PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

void count_scale(struct count *count, struct perf_reading reading)
{
    /* A job that slept throughout has no time enabled either, and its 0 is a true one. */
    count->status = reading.enabled && !reading.running ? COUNT_NOT_COUNTED : COUNT_COUNTED;
    count->value = count->raw_value = reading.value;
    count->running_share = 1;
    if (!reading.running || reading.running >= reading.enabled)
        return;
    count->running_share = (double)reading.running / (double)reading.enabled;
    long double scaled = (long double)reading.value * reading.enabled / reading.running + 0.5L;
    count->value = scaled < (long double)UINT64_MAX ? (uint64_t)scaled : UINT64_MAX;
}

/* Sets `base` to the event that this one is a part or a multiple of. */
static enum ratio_kind relate(const struct perf_event *event, struct perf_event *base)
{
    *base = *event;
    if (event->type == PERF_TYPE_HW_CACHE && event->config & CACHE_MISS) {
        base->config &= ~CACHE_MISS;
        return RATIO_SHARE;
    }
    if (event->type != PERF_TYPE_HARDWARE)
        return RATIO_NONE;
    switch (event->config) {
    case PERF_COUNT_HW_INSTRUCTIONS:
        base->config = PERF_COUNT_HW_CPU_CYCLES;
        return RATIO_PER_CYCLE;
    case PERF_COUNT_HW_STALLED_CYCLES_FRONTEND:
    case PERF_COUNT_HW_STALLED_CYCLES_BACKEND:
        base->config = PERF_COUNT_HW_CPU_CYCLES;
        return RATIO_SHARE;
    case PERF_COUNT_HW_BRANCH_MISSES:
        base->config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
        return RATIO_SHARE;
    case PERF_COUNT_HW_CACHE_MISSES:
        base->config = PERF_COUNT_HW_CACHE_REFERENCES;
        return RATIO_SHARE;
    default:
        return RATIO_NONE;
    }
}

static bool can_divide(const struct count *base)
{
    return base->status == COUNT_COUNTED && base->value;
}

struct ratio count_ratio(const struct count *count, const struct count *all, size_t length,
                         uint64_t elapsed)
{
    double value = (double)count->value;
    if (count->status != COUNT_COUNTED || !elapsed)
        return (struct ratio){RATIO_NONE};
    if (perf_event_is_clock(&count->event))
        return (struct ratio){RATIO_CPUS, value / (double)elapsed};

    struct perf_event related;
    enum ratio_kind kind = relate(&count->event, &related);
    for (const struct count *base = all; kind && base < all + length; base++)
        if (base->event.type == related.type && base->event.config == related.config &&
            base->scope == count->scope && can_divide(base))
            return (struct ratio){kind, value / (double)base->value, base};

    bool is_cycles =
        count->event.type == PERF_TYPE_HARDWARE && count->event.config == PERF_COUNT_HW_CPU_CYCLES;
    for (const struct count *base = all; base < all + length; base++) {
        if (!perf_event_is_clock(&base->event) || base->scope != SCOPE_ALL || !can_divide(base))
            continue;
        return is_cycles
                   ? (struct ratio){RATIO_GIGAHERTZ, value / (double)base->value, base}
                   : (struct ratio){RATIO_PER_SECOND, value / clock_seconds(base->value), base};
    }
    return (struct ratio){RATIO_NONE};
}
