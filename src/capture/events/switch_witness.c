#include "capture/events/switch_witness.h"

#include <time.h>

#include "base/scope.h"

bool switch_witness_open(struct perf_ring *ring, pid_t tid, enum perf_failure *failure)
{
    const struct perf_event switches = {"", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES};
    struct perf_event_attr attributes = perf_attributes(&switches);
    attributes.sample_period = 1;
    attributes.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = PERF_REGISTER_MASK;
    attributes.context_switch = attributes.write_backward = attributes.use_clockid = true;
    attributes.clockid = CLOCK_MONOTONIC;
    /* The mapping holds on to the event. */
    SCOPED_CLOSE int event = perf_open(&attributes, tid, failure);
    if (event < 0)
        return false;
    *failure = PERF_NO_ROOM;
    return perf_ring_map(ring, event, 1, true);
}

/* On leaving a CPU the kernel writes a sample and then a switch; on arriving, a switch alone. */
bool switch_witness_departure(const struct perf_ring *ring, struct buffer *scratch,
                              struct departure *departure)
{
    uint64_t position = perf_ring_head(ring);
    struct perf_event_header last = perf_ring_record(ring, position, scratch).header;
    if (last.type != PERF_RECORD_SWITCH || !(last.misc & PERF_RECORD_MISC_SWITCH_OUT))
        return false;
    struct perf_record sample = perf_ring_record(ring, position + last.size, scratch);
    *departure = (struct departure){position, reader_u64(&sample.body),
                                    last.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT};
    bool has_registers = reader_u64(&sample.body) == PERF_SAMPLE_REGS_ABI_64;
    for (size_t i = 0; i < PERF_REGISTER_WORDS; i++)
        departure->registers[i] = reader_u64(&sample.body);
    return sample.header.type == PERF_RECORD_SAMPLE && has_registers && !sample.body.failed &&
           switch_witness_holds(ring, departure);
}

bool switch_witness_holds(const struct perf_ring *ring, const struct departure *departure)
{
    return perf_ring_head(ring) == departure->position;
}
