/* The ledger's records, summed as docs/recording-format.md says, against a plain list of events. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "memory/ledger.h"
#include "unit.h"

enum {
    STACKS = 7,
    PAGE = 64 * KIB, /* A multiple of any page size. */
};

/* A record's stack is stored as its number from 0 to STACKS - 1, which outlives a segment. */
struct rig {
    struct tables tables;
    struct ledger *ledger;
    struct ledger_process *process;
    VECTOR(struct sample) samples;
    int64_t highest_counter;
    uint64_t now;
};

static uint32_t number_of(const struct tables *tables, stack_id stack)
{
    return tables->frames.items[tables->stacks.items[stack].frame].line;
}

static void take_sample(void *context, const struct sample *given)
{
    struct rig *rig = context;
    struct sample sample = *given;
    assert_string_equal(tables_label(&rig->tables, sample.labels, LABEL_THREAD), "main");
    sample.stack = number_of(&rig->tables, sample.stack);
    VECTOR_PUSH(&rig->samples, sample);
}

static void take_counter(void *context, const struct counter *counter)
{
    struct rig *rig = context;
    assert_string_equal(tables_label(&rig->tables, counter->labels, LABEL_PID), "7");
    rig->highest_counter = MAX(rig->highest_counter, counter->value);
}

static void take_event(void *context, const struct event *event)
{
    (void)context;
    (void)event;
}

static void rig_init(struct rig *rig, uint64_t mean)
{
    *rig = (struct rig){0};
    tables_init(&rig->tables);
    rig->ledger =
        ledger_create(&rig->tables, (struct sink){rig, take_sample, take_counter, take_event});
    rig->process = ledger_begin(rig->ledger, getpid(),
                                tables_add_label(&rig->tables, 0, LABEL_PID, "7"), mean, 0);
}

static void rig_deinit(struct rig *rig)
{
    ledger_destroy(rig->ledger);
    tables_deinit(&rig->tables);
    VECTOR_DEINIT(&rig->samples);
}

static void allocate(struct rig *rig, uint32_t stack, struct allocation allocation)
{
    struct tables *tables = &rig->tables;
    allocation.stack = tables_add_stack(
        tables, 0, tables_add_frame(tables, (struct frame){.line = stack, .kind = FRAME_PYTHON}));
    allocation.labels = tables_add_label(tables, 0, LABEL_THREAD, "main");
    allocation.bytes = MAX(allocation.bytes, allocation.size);
    allocation.time = ++rig->now;
    ledger_allocate(rig->process, &allocation);
}

static void map(struct rig *rig, uint32_t stack, uint64_t address, uint64_t size)
{
    allocate(rig, stack, (struct allocation){address, size, .allocator = ALLOCATOR_MMAP});
}

static void flush(struct rig *rig)
{
    ledger_flush(rig->ledger, rig->now += 10);
}

static void turn_segment(struct rig *rig)
{
    ledger_end_segment(rig->ledger, rig->now += 10);
    tables_deinit(&rig->tables);
    tables_init(&rig->tables);
}

struct totals {
    int64_t bytes[STACKS], counts[STACKS], whole;
};

/* Made from `from` on and alive at `time`, by the metric `made` and the one after it. */
static struct totals alive(const struct rig *rig, enum metric made, uint64_t from, uint64_t time)
{
    struct totals totals = {0};
    VECTOR_EACH (sample, &rig->samples) {
        int sign = sample->metric == made ? 1 : -(sample->metric == made + 1);
        if (sample->flags & SAMPLE_BRIEF || sample->time < from ||
            sample->time + sample->duration > time)
            continue;
        totals.bytes[sample->stack] += sign * (int64_t)sample->weight;
        totals.counts[sample->stack] +=
            sample->flags & SAMPLE_UNCOUNTED ? 0 : sign * (int64_t)sample->count;
        totals.whole += sign * (int64_t)sample->weight;
    }
    return totals;
}

static struct totals at_peak(const struct rig *rig)
{
    struct totals peak = {0};
    uint64_t tried = 0;
    VECTOR_EACH (sample, &rig->samples) {
        if (sample->metric != METRIC_ALLOCATED || sample->time == tried)
            continue;
        struct totals totals = alive(rig, METRIC_ALLOCATED, 0, tried = sample->time);
        peak = totals.whole > peak.whole ? totals : peak;
    }
    return peak;
}

static uint64_t sum_of(const struct rig *rig, enum metric metric, bool counts)
{
    uint64_t sum = 0;
    VECTOR_EACH (sample, &rig->samples)
        if (sample->metric == metric)
            sum += counts ? sample->count : sample->weight;
    return sum;
}

struct model {
    struct held {
        uint64_t size, time;
        uint32_t stack;
    } held[3000];
    struct totals now, peak;
    uint64_t allocated, temporary;
};

static void change(struct totals *totals, struct held held, int sign)
{
    totals->bytes[held.stack] += sign * (int64_t)held.size;
    totals->counts[held.stack] += sign;
    totals->whole += sign * (int64_t)held.size;
}

static void act(struct rig *rig, struct model *model, unsigned *seed, int chance_of_free)
{
    size_t slot = (size_t)rand_r(seed) % ARRAY_LENGTH(model->held);
    struct held *held = &model->held[slot];
    uint64_t address = 0x7f0000000000 + 16 * slot;
    bool frees = rand_r(seed) % 100 < chance_of_free;
    if (held->size)
        change(&model->now, *held, -1);
    if (frees) {
        model->temporary += slot % 3 ? 0 : held->size;
        ledger_free(rig->process, address, slot % 3 == 0);
        held->size = 0;
        return;
    }
    *held = (struct held){1 + (uint64_t)rand_r(seed) % 3000, rig->now + 1,
                          (uint32_t)rand_r(seed) % STACKS};
    allocate(rig, held->stack, (struct allocation){address, held->size});
    model->allocated += held->size;
    change(&model->now, *held, 1);
    model->peak = model->now.whole > model->peak.whole ? model->now : model->peak;
}

TEST(the_sums_of_the_records_are_exact)
{
    for (unsigned round = 0; round < 20; round++) {
        SCOPED(rig_deinit) struct rig rig;
        rig_init(&rig, 0);
        struct model model = {0};
        unsigned seed = round;
        uint64_t middle = 0;
        for (int step = 0; step < 12; step++) {
            for (int wave = 0; wave < 3; wave++)
                for (int chance = rand_r(&seed) % 100, i = 0; i < 1000; i++)
                    act(&rig, &model, &seed, chance);
            (step % 5 == 4 ? turn_segment : flush)(&rig);
            middle = step == 7 ? rig.now + 1 : middle;
            struct totals written = alive(&rig, METRIC_ALLOCATED, 0, rig.now);
            assert_memory_equal(&written, &model.now, sizeof written);
        }
        struct totals peak = at_peak(&rig);
        assert_memory_equal(&peak, &model.peak, sizeof peak);
        assert_int_equal(rig.highest_counter, peak.whole);
        assert_int_equal(sum_of(&rig, METRIC_ALLOCATED, false), model.allocated);
        assert_int_equal(sum_of(&rig, METRIC_TEMPORARY, false), model.temporary);

        struct totals young = {0};
        for (size_t i = 0; i < ARRAY_LENGTH(model.held); i++)
            if (model.held[i].size && model.held[i].time >= middle)
                change(&young, model.held[i], 1);
        struct totals written = alive(&rig, METRIC_ALLOCATED, middle, rig.now);
        assert_memory_equal(&written, &young, sizeof written);

        ledger_end(rig.process, rig.now += 10);
        assert_int_equal(alive(&rig, METRIC_ALLOCATED, 0, rig.now).whole, model.now.whole);
        assert_int_equal(alive(&rig, METRIC_ALLOCATED, 0, rig.now + 1).whole, 0);
    }
}

TEST(mappings_are_freed_in_part)
{
    SCOPED(rig_deinit) struct rig rig;
    rig_init(&rig, 0);
    map(&rig, 1, 100 * PAGE, 10 * PAGE);
    map(&rig, 2, 110 * PAGE, 10 * PAGE - 5);
    flush(&rig);
    ledger_unmap(rig.process, 102 * PAGE, PAGE - 1, false);
    ledger_unmap(rig.process, 108 * PAGE, 5 * PAGE, false);
    map(&rig, 3, 100 * PAGE, PAGE);
    ledger_free(rig.process, 100 * PAGE, false);
    flush(&rig);
    struct totals totals = alive(&rig, METRIC_ALLOCATED, 0, rig.now);
    assert_memory_equal(totals.bytes, ((int64_t[STACKS]){0, 6 * PAGE, 7 * PAGE - 5, PAGE}),
                        sizeof totals.bytes);
    assert_memory_equal(totals.counts, ((int64_t[STACKS]){0, 1, 1, 1}), sizeof totals.counts);

    allocate(&rig, 4, (struct allocation){16, 5});
    ledger_exec(rig.process);
    flush(&rig);
    totals = alive(&rig, METRIC_ALLOCATED, 0, rig.now);
    assert_memory_equal(&totals, &(struct totals){0}, sizeof totals);
}

TEST(an_old_block_keeps_its_time_through_many_steps)
{
    SCOPED(rig_deinit) struct rig rig;
    rig_init(&rig, 0);
    for (uint64_t step = 0; step < 10000; step++) {
        ledger_free(rig.process, 16, false);
        allocate(&rig, step == 50, (struct allocation){step == 50 ? 32 : 16, 8});
        flush(&rig);
    }
    ledger_free(rig.process, 32, false);
    flush(&rig);
    uint64_t times[2] = {0, 1};
    VECTOR_EACH (sample, &rig.samples)
        if (sample->stack == 1)
            times[sample->metric == METRIC_FREED] = sample->time;
    assert_int_equal(times[0], times[1]);
}

TEST(fractions_of_counts_add_up)
{
    SCOPED(rig_deinit) struct rig rig;
    rig_init(&rig, 1000);
    for (int i = 0; i < 10000; i++)
        allocate(&rig, 0, (struct allocation){16, 1000, 1580, 1.58});
    flush(&rig);
    assert_in_range(sum_of(&rig, METRIC_ALLOCATED, true), 15500, 16100);
    assert_true(rig.samples.items[0].flags & SAMPLE_ESTIMATED);
}

static void look(struct rig *rig)
{
    for (int i = 0; i < 3; i++)
        ledger_tick(rig->ledger, rig->now += SECOND);
}

TEST(only_what_is_never_touched_is_untouched)
{
    SCOPED(rig_deinit) struct rig rig;
    rig_init(&rig, 0);
    const size_t size = 32 * MIB;
    char *memory = mmap(NULL, 3 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    madvise(memory, 3 * size, MADV_NOHUGEPAGE);
    map(&rig, 1, (uintptr_t)memory, 2 * size);
    allocate(&rig, 2, (struct allocation){(uintptr_t)memory + 2 * size, size});
    look(&rig);
    flush(&rig);
    uint64_t early = rig.now;
    assert_int_equal(alive(&rig, METRIC_UNTOUCHED, 0, early).whole, 3 * size);

    memset(memory, 1, size / 2);
    memset(memory + 2 * size, 1, size);
    look(&rig);
    turn_segment(&rig);
    assert_int_equal(alive(&rig, METRIC_UNTOUCHED, 0, early).bytes[1], size * 3 / 2);
    assert_int_equal(alive(&rig, METRIC_UNTOUCHED, 0, early).bytes[2], 0);

    struct ledger_holdings holdings;
    assert_true(ledger_find_holdings(rig.ledger, getpid(), &holdings));
    assert_int_equal(holdings.untouched, size * 3 / 2);
    assert_int_equal(number_of(&rig.tables, holdings.largest[0].stack), 2);

    ledger_unmap(rig.process, (uintptr_t)memory, size, false);
    look(&rig);
    flush(&rig);
    assert_int_equal(alive(&rig, METRIC_UNTOUCHED, 0, rig.now).whole, size);
    ledger_end(rig.process, rig.now += 10);
    assert_int_equal(alive(&rig, METRIC_UNTOUCHED, 0, rig.now + 1).whole, 0);
    munmap(memory, 3 * size);
}

TEST(a_block_that_may_have_been_filled_since_the_last_look_is_not_untouched)
{
    const size_t size = 1024 * MIB;
    char *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    for (uint64_t unseen = MILLISECOND; unseen <= SECOND; unseen *= 1000) {
        SCOPED(rig_deinit) struct rig rig;
        rig_init(&rig, 0);
        map(&rig, 1, (uintptr_t)memory, size);
        for (int i = 0; i < 2; i++)
            ledger_tick(rig.ledger, rig.now += 10 * MILLISECOND);
        ledger_unmap(rig.process, (uintptr_t)memory, size, false);
        ledger_tick(rig.ledger, rig.now += unseen);
        ledger_flush(rig.ledger, rig.now += SECOND);
        if (unseen == SECOND)
            assert_int_equal(sum_of(&rig, METRIC_UNTOUCHED, false), 0);
        else
            assert_in_range(sum_of(&rig, METRIC_UNTOUCHED, false), size / 10 * 9, size);
    }
    munmap(memory, size);
}

TEST(holdings_join_segments_and_outlive_the_process)
{
    SCOPED(rig_deinit) struct rig rig;
    rig_init(&rig, 0);
    for (uint32_t stack = 1; stack < STACKS; stack++)
        allocate(&rig, stack, (struct allocation){16ULL * stack, 100ULL * stack});
    turn_segment(&rig);
    allocate(&rig, 2, (struct allocation){1600, 350});
    ledger_end(rig.process, rig.now += 10);
    turn_segment(&rig);

    struct ledger_holdings holdings;
    assert_false(ledger_find_holdings(rig.ledger, getpid() + 1, &holdings));
    assert_true(ledger_find_holdings(rig.ledger, getpid(), &holdings));
    assert_int_equal(holdings.bytes, 2450);
    assert_int_equal(holdings.count, 3);
    const uint32_t expected[] = {6, 2, 5};
    for (size_t i = 0; i < holdings.count; i++)
        assert_int_equal(number_of(&rig.tables, holdings.largest[i].stack), expected[i]);
    assert_int_equal(holdings.largest[1].bytes, 550);
    assert_int_equal(holdings.largest[1].count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sums_of_the_records_are_exact),
        cmocka_unit_test(mappings_are_freed_in_part),
        cmocka_unit_test(an_old_block_keeps_its_time_through_many_steps),
        cmocka_unit_test(fractions_of_counts_add_up),
        cmocka_unit_test(only_what_is_never_touched_is_untouched),
        cmocka_unit_test(a_block_that_may_have_been_filled_since_the_last_look_is_not_untouched),
        cmocka_unit_test(holdings_join_segments_and_outlive_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
