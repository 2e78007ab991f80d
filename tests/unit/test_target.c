/* The parsers of /proc, and snapshots of a made-up address space. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/scope.h"
#include "target/process.h"
#include "target/snapshot.h"
#include "unit.h"

TEST(a_name_in_stat_may_look_like_fields)
{
    struct proc_stat stat;
    assert_true(
        proc_parse_stat("7 (a) R 9 (b\n) S 41 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 5 6 "
                        "7 18446744073709551615 1 2 3 0 0 0 0 0 0 0 0 0 17 13 0 1 0 0 0\n",
                        &stat));
    assert_int_equal(stat.state, 'S');
    assert_int_equal(stat.parent, 41);
    assert_int_equal(stat.cpu, 13);
    assert_true(stat.realtime);

    assert_true(proc_parse_stat("7 (short) R 1", &stat));
    assert_int_equal(stat.cpu, -1);
    const char *broken[] = {"", "7 (a", "7 (a)", "7 (a) ", "7 (a) R x", "7 (a) R 99999999999"};
    for (size_t i = 0; i < ARRAY_LENGTH(broken); i++)
        assert_false(proc_parse_stat(broken[i], &stat));
}

TEST(status_gives_the_innermost_id)
{
    const char *text = "Name:\tNSpid: 9\nPid:\t400\nNSpid:\t400\t20\t3\nVmHWM:\t  1234 kB\n";
    int64_t value = 0;
    assert_true(proc_parse_status(text, "NSpid", &value));
    assert_int_equal(value, 3);
    assert_true(proc_parse_status(text, "VmHWM", &value));
    assert_int_equal(value, 1234);
    assert_false(proc_parse_status(text, "Vm", &value));
    assert_false(proc_parse_status(text, "Name", &value));
}

TEST(only_files_are_mappings)
{
    char text[] = "1000-3000 r--p 00002000 fe:00 12    /opt/my python/bin (deleted)\n"
                  "3000-4000 rw-p 00000000 00:00 0     [heap]\n"
                  "/nonsense\n5000-/\n6000-5000 r--p 0 0 0 /backwards";
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    mappings_parse(text, &mappings);
    assert_int_equal(mappings.count, 1);
    assert_int_equal(mappings.items[0].end, 0x3000);
    assert_int_equal(mappings.items[0].offset, 0x2000);
    assert_string_equal(mappings.items[0].path, "/opt/my python/bin");
}

TEST(a_hole_costs_only_its_own_range)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', 3 * page);
    mprotect(pages + page, page, PROT_NONE);
    struct error error;
    SCOPED(process_deinit) struct process self;
    assert_true(process_init(&self, getpid(), &error) && process_open_memory(&self, &error));

    char copies[4][16] = {0};
    uint64_t hole = (uintptr_t)pages + page;
    struct memory_range ranges[] = {{hole, 16, copies[0], 99},
                                    {hole - 5, 16, copies[1], 99},
                                    {0, 16, copies[2], 99},
                                    {hole + page, 16, copies[3], 99}};
    assert_int_equal(memory_gather(&self.memory, ranges, ARRAY_LENGTH(ranges)), 0);
    size_t expected[] = {0, 5, 0, 16};
    for (size_t i = 0; i < ARRAY_LENGTH(ranges); i++) {
        assert_int_equal(ranges[i].copied, expected[i]);
        assert_int_equal(strnlen(copies[i], 16), expected[i]);
    }
    assert_int_equal(process_check(&self), PROCESS_UNCHANGED);
    munmap(pages, 3 * page);
}

/* Each byte follows from its address and the moment. Every seventh page is missing. */
struct pattern {
    unsigned moment;
    size_t calls;
};

static uint8_t byte_at(uint64_t address, unsigned moment)
{
    return (uint8_t)(address * 31 + address / 251 + moment);
}

static bool is_mapped(uint64_t address)
{
    return address / MEMORY_PAGE % 7 != 0;
}

static int gather_pattern(void *context, struct memory_range *ranges, size_t count)
{
    struct pattern *pattern = context;
    pattern->calls++;
    for (struct memory_range *range = ranges; range < ranges + count; range++)
        for (range->copied = 0;
             range->copied < range->length && is_mapped(range->address + range->copied);
             range->copied++)
            ((uint8_t *)range->destination)[range->copied] =
                byte_at(range->address + range->copied, pattern->moment);
    return 0;
}

static void view_at_random(struct snapshot *snapshot, unsigned seed, size_t pages, unsigned moment)
{
    for (size_t i = 0; i < 3 * pages; i++) {
        uint64_t address = (uint64_t)rand_r(&seed) % (pages * MEMORY_PAGE);
        size_t length = 1 + (size_t)rand_r(&seed) % 300;
        const uint8_t *bytes = snapshot_view(snapshot, address, length);
        assert_int_equal(bytes != NULL, is_mapped(address) && is_mapped(address + length - 1));
        for (size_t at = 0; bytes && at < length; at++)
            assert_int_equal(bytes[at], byte_at(address + at, moment));
    }
}

TEST(a_snapshot_never_shows_an_earlier_copy)
{
    struct pattern pattern = {0};
    struct memory memory = {&pattern, gather_pattern};
    struct snapshot *snapshot = snapshot_create();
    SCOPED(snapshot_plan_deinit) struct snapshot_plan plan = {0};
    for (; pattern.moment < 40; pattern.moment++) {
        snapshot_take(snapshot, &memory, &plan);
        size_t pages = pattern.moment % 10 == 9 ? 3 * SNAPSHOT_PAGE_LIMIT : 20;
        view_at_random(snapshot, pattern.moment / 2, pages, pattern.moment);
        snapshot_update_plan(snapshot, &plan);
        assert_in_range(plan.pages.count, 1, SNAPSHOT_PAGE_LIMIT);
    }
    snapshot_destroy(snapshot);
}

TEST(a_repeated_walk_takes_one_read_and_old_pages_are_dropped)
{
    struct pattern pattern = {0};
    struct memory memory = {&pattern, gather_pattern};
    struct snapshot *snapshot = snapshot_create();
    SCOPED(snapshot_plan_deinit) struct snapshot_plan plan = {0};
    for (int walk = 0; walk < 20; walk++) {
        pattern.calls = 0;
        snapshot_take(snapshot, &memory, &plan);
        assert_non_null(snapshot_view(snapshot, 0x2ff0, 32));
        assert_non_null(snapshot_view(snapshot, walk ? 0x5100 : 0x9000, 8));
        snapshot_update_plan(snapshot, &plan);
        assert_int_equal(pattern.calls, walk == 0 ? 3 : walk == 1 ? 2 : 1);
    }
    assert_int_equal(plan.pages.count, 3);
    snapshot_destroy(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_in_stat_may_look_like_fields),
        cmocka_unit_test(status_gives_the_innermost_id),
        cmocka_unit_test(only_files_are_mappings),
        cmocka_unit_test(a_hole_costs_only_its_own_range),
        cmocka_unit_test(a_snapshot_never_shows_an_earlier_copy),
        cmocka_unit_test(a_repeated_walk_takes_one_read_and_old_pages_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
