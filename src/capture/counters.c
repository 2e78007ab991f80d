#include "capture/counters.h"

#include <unistd.h>

bool counter_open(struct perf_counter *counter, struct perf_event_attr attributes,
                  const pid_list *threads, enum perf_failure *failure)
{
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    VECTOR_EACH (tid, threads) {
        int descriptor = perf_open(&attributes, *tid, failure);
        if (descriptor >= 0) {
            VECTOR_PUSH(&counter->descriptors, descriptor);
        } else if (*failure != PERF_GONE) {
            counter_close(counter);
            return false;
        }
    }
    *failure = PERF_GONE;
    return counter->descriptors.count;
}

void counter_close(struct perf_counter *counter)
{
    VECTOR_EACH (descriptor, &counter->descriptors)
        close(*descriptor);
    VECTOR_DEINIT(&counter->descriptors);
    counter->baseline = (struct perf_reading){0};
}

void counter_begin(struct perf_counter *counter)
{
    struct perf_reading reading;
    if (counter_read(counter, &reading))
        counter->baseline = reading;
    else
        counter_close(counter);
}

bool counter_read(const struct perf_counter *counter, struct perf_reading *reading)
{
    *reading = (struct perf_reading){0};
    VECTOR_EACH (descriptor, &counter->descriptors) {
        struct perf_reading one;
        if (read(*descriptor, &one, sizeof one) != sizeof one)
            return false;
        reading->value += one.value;
        reading->enabled += one.enabled;
        reading->running += one.running;
    }
    reading->value -= MIN(reading->value, counter->baseline.value);
    reading->enabled -= MIN(reading->enabled, counter->baseline.enabled);
    reading->running -= MIN(reading->running, counter->baseline.running);
    return counter->descriptors.count;
}
