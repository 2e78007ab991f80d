/* What a machine without a PMU cannot show: hardware events' codes, scaling and ratios. */
#include <math.h>

#include "base/clock.h"
#include "capture/counts.h"
#include "capture/perf_open.h"
#include "unit.h"

static struct perf_event event_of(const char *text)
{
    perf_event_list events = {0};
    struct error error;
    assert_true(perf_events_parse(&events, text, &error));
    assert_int_equal(events.count, 1);
    struct perf_event event = events.items[0];
    VECTOR_DEINIT(&events);
    return event;
}

static struct count counted(const char *name, uint64_t value, uint64_t enabled, uint64_t running)
{
    struct count count = {event_of(name)};
    count.scope = count.event.scope;
    count_scale(&count, (struct perf_reading){value, enabled, running});
    return count;
}

TEST(modifiers_exclude_the_rest)
{
    struct perf_event event = event_of("cpu-cycles:u");
    struct perf_event_attr user = perf_attributes(&event);
    assert_string_equal(event.name, "cycles");
    assert_true(!user.exclude_user && user.exclude_kernel && user.exclude_hv);
    event = event_of("r01C2:k");
    struct perf_event_attr kernel = perf_attributes(&event);
    assert_true(kernel.exclude_user && !kernel.exclude_kernel);
    assert_int_equal(kernel.type, PERF_TYPE_RAW);
    assert_int_equal(kernel.config, 0x1c2);
    assert_int_equal(event_of("cycles:ku").scope, SCOPE_ALL);
}

TEST(a_multiplexed_count_is_scaled_to_the_whole_time)
{
    struct count count = counted("cycles", 1000, 4 * SECOND, SECOND);
    assert_int_equal(count.status, COUNT_COUNTED);
    assert_int_equal(count.value, 4000);
    assert_int_equal(count.raw_value, 1000);
    assert_true(count.running_share == 0.25);
    assert_int_equal(counted("cycles", 1, 5, 3).value, 2);
}

TEST(scaling_neither_overflows_nor_blurs_a_whole_count)
{
    uint64_t day = 86400 * SECOND;
    assert_int_equal(counted("cycles", 1ULL << 55, 128 * day, 64 * day).value, 1ULL << 56);
    assert_int_equal(counted("cycles", UINT64_MAX - 1, day, day).value, UINT64_MAX - 1);
    assert_int_equal(counted("cycles", 1ULL << 63, day, 1).value, UINT64_MAX);
}

TEST(an_event_that_had_no_turn_is_not_a_zero_but_a_sleeper_is)
{
    assert_int_equal(counted("cycles", 0, SECOND, 0).status, COUNT_NOT_COUNTED);
    struct count asleep = counted("cycles", 0, 0, 0);
    assert_int_equal(asleep.status, COUNT_COUNTED);
    assert_true(asleep.value == 0 && asleep.running_share == 1);
}

TEST(ratios_are_of_scaled_counts_in_the_same_scope)
{
    const struct {
        struct count count;
        enum ratio_kind kind;
        double value;
    } cases[] = {
        {counted("task-clock:u", SECOND, 1, 1), RATIO_CPUS, 0.25},
        {counted("task-clock", 2 * SECOND, 1, 1), RATIO_CPUS, 0.5},
        {counted("faults", 500, 1, 1), RATIO_PER_SECOND, 250},
        {counted("cycles:u", 2000000000, 1, 1), RATIO_GIGAHERTZ, 1},
        {counted("cycles", 3000000000, 2, 1), RATIO_GIGAHERTZ, 3},
        {counted("instructions", 3000000000, 3, 1), RATIO_PER_CYCLE, 1.5},
        {counted("instructions:u", 5000000000, 1, 1), RATIO_PER_CYCLE, 2.5},
        {counted("instructions:k", 1000, 1, 1), RATIO_PER_SECOND, 500},
        {counted("stalled-cycles-backend", 600000000, 1, 1), RATIO_SHARE, 0.1},
        {counted("branches", 800, 1, 1), RATIO_PER_SECOND, 400},
        {counted("branch-misses", 16, 1, 1), RATIO_SHARE, 0.02},
        {counted("cache-references", 50, 1, 1), RATIO_PER_SECOND, 25},
        {counted("cache-misses", 20, 1, 1), RATIO_SHARE, 0.4},
        {counted("LLC-loads", 40, 1, 1), RATIO_PER_SECOND, 20},
        {counted("LLC-load-misses", 10, 1, 1), RATIO_SHARE, 0.25},
        {counted("LLC-stores", 0, 1, 0), RATIO_NONE, 0},
        {counted("LLC-store-misses", 10, 1, 1), RATIO_PER_SECOND, 5},
    };
    struct count all[ARRAY_LENGTH(cases)];
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        all[i] = cases[i].count;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct ratio ratio = count_ratio(&all[i], all, ARRAY_LENGTH(all), 4 * SECOND);
        if (ratio.kind != cases[i].kind || fabs(ratio.value - cases[i].value) > 1e-9)
            fail_msg("case %zu has kind %d and value %g", i, ratio.kind, ratio.value);
    }
}

TEST(nothing_is_divided_by_zero)
{
    struct count all[] = {counted("task-clock", 0, 0, 0), counted("cycles", 0, 0, 0),
                          counted("instructions", 0, 0, 0)};
    for (size_t i = 1; i < ARRAY_LENGTH(all); i++)
        assert_int_equal(count_ratio(&all[i], all, ARRAY_LENGTH(all), SECOND).kind, RATIO_NONE);
    assert_int_equal(count_ratio(all, all, ARRAY_LENGTH(all), 0).kind, RATIO_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modifiers_exclude_the_rest),
        cmocka_unit_test(a_multiplexed_count_is_scaled_to_the_whole_time),
        cmocka_unit_test(scaling_neither_overflows_nor_blurs_a_whole_count),
        cmocka_unit_test(an_event_that_had_no_turn_is_not_a_zero_but_a_sleeper_is),
        cmocka_unit_test(ratios_are_of_scaled_counts_in_the_same_scope),
        cmocka_unit_test(nothing_is_divided_by_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
