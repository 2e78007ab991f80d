#include "capture/events/perf_copy.h"

#include "base/clock.h"

#define LATER_MOMENT_LIMIT (200 * MICROSECOND)

enum {
    SAMPLED_STACK_SIZE = 32 << 10
};

static bool read_snapshot(void *context, void *destination, uint64_t length, uint64_t address)
{
    struct snapshot *snapshot = ((struct perf_copier *)context)->snapshot;
    for (uint64_t done = 0, part = 0; done < length; done += part) {
        part = MIN(length - done, MEMORY_PAGE - (address + done) % MEMORY_PAGE);
        const uint8_t *bytes = snapshot_view(snapshot, address + done, part);
        if (!bytes)
            return false;
        memcpy((uint8_t *)destination + done, bytes, part);
    }
    return true;
}

static bool keep_piece(void *context, const void *piece, uint64_t length)
{
    struct perf_copier *copier = context;
    buffer_add(&copier->pieces, &length, sizeof length);
    buffer_add(&copier->pieces, piece, length);
    return true;
}

void perf_copier_init(struct perf_copier *copier, uint64_t *seen)
{
    *copier =
        (struct perf_copier){{.seen = seen, copier, read_snapshot, keep_piece}, snapshot_create()};
}

void perf_copier_deinit(struct perf_copier *copier)
{

    snapshot_destroy(copier->snapshot);
    buffer_deinit(&copier->scratch);
    buffer_deinit(&copier->pieces);
}

void perf_sample_ask(struct perf_event_attr *attributes, bool native, bool kernel)
{
    /* With PERF_SAMPLE_PERIOD, a software event of fixed period is sampled every time. */
    attributes->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                              PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                              (attributes->freq ? PERF_SAMPLE_PERIOD : 0);
    attributes->sample_regs_user = PERF_REGISTER_MASK;
    attributes->sample_stack_user = native ? SAMPLED_STACK_SIZE : 0;
    attributes->exclude_callchain_user = true;
    attributes->exclude_callchain_kernel = !kernel;
}

bool perf_sample_parse(struct perf_sample *sample, struct perf_record *record, bool has_period)
{
    struct reader *body = &record->body;
    sample->is_in_kernel =
        (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    sample->head.time = reader_u64(body);
    if (has_period)
        sample->head.period = reader_u64(body);
    sample->kernel_count = 0;
    for (uint64_t left = reader_u64(body); left && !body->failed; left--) {
        uint64_t address = reader_u64(body);
        if (address < PERF_CONTEXT_MAX && sample->kernel_count < RAW_KERNEL_DEPTH)
            sample->kernel[sample->kernel_count++] = address;
    }
    if (reader_u64(body) != PERF_SAMPLE_REGS_ABI_64)
        return false;
    for (size_t i = 0; i < PERF_REGISTER_WORDS; i++)
        sample->registers[i] = reader_u64(body);
    size_t room = reader_u64(body);
    sample->stack = reader_bytes(body, room);
    size_t filled = room ? reader_u64(body) : 0;
    sample->stack_length = MIN(filled, room);
    return !body->failed;
}

static void begin(struct perf_copier *copier, const struct perf_sample *sample,
                  const uint64_t *registers, bool with_kernel)
{
    struct raw_copier *raw = &copier->raw;
    buffer_truncate(&copier->pieces, 0);
    raw->room.piece = sample->head;
    raw_begin(raw);
    if (raw->order.stack_guess)
        raw_add(raw, RAW_PERF_REGISTERS, 0, registers, sizeof sample->registers);
    if (with_kernel)
        raw_add(raw, RAW_KERNEL, 0, sample->kernel, sample->kernel_count * sizeof *sample->kernel);
}

/*
 * Where the thread went on a little until it was preempted, the witness has the registers of that
 * moment, which is as good a sample of its time. Its going to sleep would not be.
 */
static bool copy_standing(struct perf_copier *copier, struct perf_subject *subject,
                          const struct perf_sample *sample)
{
    struct departure departure;
    if (!subject->witness.control ||
        !switch_witness_departure(&subject->witness, &copier->scratch, &departure))
        return false;
    bool is_same_moment = event_registers_match(sample->registers, departure.registers);
    bool shows_kernel = sample->is_in_kernel && subject->order.wants_kernel;
    bool is_soon = departure.time - sample->head.time < LATER_MOMENT_LIMIT &&
                   departure.position != subject->last_departure;
    if (!is_same_moment &&
        (!sample->is_clock || shows_kernel || !departure.was_preempted || !is_soon))
        return false;
    subject->last_departure = departure.position;

    snapshot_take(copier->snapshot, subject->memory, &subject->plan);
    begin(copier, sample, departure.registers, is_same_moment);
    raw_copy_python(&copier->raw);
    if (subject->order.stack_guess)
        raw_copy_stack(&copier->raw, departure.registers[PERF_STACK_POINTER]);
    snapshot_update_plan(copier->snapshot, &subject->plan);
    if (switch_witness_holds(&subject->witness, &departure))
        return true;
    subject->dropped_copies++;
    return false;
}

void perf_copy(struct perf_copier *copier, struct perf_subject *subject,
               const struct perf_sample *sample)
{
    struct raw_copier *raw = &copier->raw;
    /* The texts that were in a dropped copy must be copied again. */
    raw->order = subject->order;
    raw->order.edition += subject->dropped_copies << 40;
    const struct raw_order *order = &raw->order;
    bool is_cut = sample->stack_length == SAMPLED_STACK_SIZE &&
                  order->stack_top - sample->registers[PERF_STACK_POINTER] > SAMPLED_STACK_SIZE;
    if (!(order->state_count || is_cut) || !copy_standing(copier, subject, sample)) {
        begin(copier, sample, sample->registers, true);
        raw_add(raw, RAW_STACK, sample->registers[PERF_STACK_POINTER], sample->stack,
                sample->stack_length);
        raw->room.piece.flags |= order->state_count ? RAW_NO_PYTHON : 0;
    }
    raw_finish(raw);
    subject->dropped_copies += raw->room.has_failed;
}
