/* The ticker, and following children where the kernel does not list them. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "recorder/family.h"
#include "recorder/ticker.h"
#include "unit.h"

TEST(ticks_are_spread_evenly_over_their_intervals)
{
    const uint64_t start = 12345;
    const uint64_t interval = 1000;
    struct ticker ticker = ticker_start(start, interval);
    size_t tenths[10] = {0};
    uint64_t now = start;
    for (uint64_t i = 0; i < 10000; i++) {
        struct tick tick = ticker_next(&ticker, now);
        assert_int_equal((tick.due - start) / interval, i);
        assert_int_equal(tick.skipped, 0);
        tenths[(tick.due - start) % interval / 100]++;
        now = tick.due + 50;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(tenths); i++)
        assert_in_range(tenths[i], 880, 1120);
}

TEST(missed_intervals_are_counted_and_not_made_up)
{
    struct ticker ticker = ticker_start(0, 1000);
    ticker_next(&ticker, 0);
    struct tick tick = ticker_next(&ticker, 7500);
    assert_int_equal(tick.skipped, 6);
    assert_in_range(tick.due, 7000, 7999);
    tick = ticker_next(&ticker, 7600);
    assert_int_equal(tick.skipped, 0);
    assert_in_range(tick.due, 8000, 8999);
}

TEST(grandchildren_are_found_by_their_parents_ids)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t child = fork();
    if (!child) {
        setpgid(0, 0);
        pid_t grandchild = fork();
        if (!grandchild || write(ready[1], &grandchild, sizeof grandchild) > 0)
            pause();
        _exit(0);
    }
    pid_t grandchild = 0;
    assert_int_equal(read(ready[0], &grandchild, sizeof grandchild), sizeof grandchild);

    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    SCOPED(family_deinit) struct family family;
    family_init(&family, &tables);
    family.follows_children = true;
    family.kernel_lists_children = false;
    family.adopter = getpid();
    family_look(&family, clock_now());
    family_look(&family, clock_now() + SECOND);
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);

    assert_int_equal(family.subjects.count, 2);
    assert_int_equal(family.subjects.items[0]->process.pid, child);
    assert_int_equal(family.subjects.items[1]->process.pid, grandchild);
    assert_int_equal(family.subjects.items[1]->parent, child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_are_spread_evenly_over_their_intervals),
        cmocka_unit_test(missed_intervals_are_counted_and_not_made_up),
        cmocka_unit_test(grandchildren_are_found_by_their_parents_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
