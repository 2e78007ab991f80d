/* Digests of crafted recordings. tests/test_max_size.py has live ones. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "profile/digest.h"
#include "profile/slr_format.h"
#include "profile/slr_reader.h"
#include "profile/slr_writer.h"
#include "unit.h"

struct scene {
    int descriptor;
    struct tables tables; /* Of what is written, and of what is read back. */
    struct slr_writer *writer;
    struct sink sink;
    VECTOR(struct sample) samples;
    VECTOR(struct counter) counters;
    VECTOR(struct event) events;
};

static void scene_init(struct scene *scene)
{
    struct error error;
    *scene = (struct scene){.descriptor = memfd_create("test", 0)};
    tables_init(&scene->tables);
    scene->writer = slr_writer_create(scene->descriptor, "test", &scene->tables, &error);
    scene->sink = slr_writer_sink(scene->writer);
}

static void scene_deinit(struct scene *scene)
{
    slr_writer_destroy(scene->writer);
    tables_deinit(&scene->tables);
    VECTOR_DEINIT(&scene->samples);
    VECTOR_DEINIT(&scene->counters);
    VECTOR_DEINIT(&scene->events);
    close(scene->descriptor);
}

static void keep_sample(void *scene, const struct sample *sample)
{
    VECTOR_PUSH(&((struct scene *)scene)->samples, *sample);
}

static void keep_counter(void *scene, const struct counter *counter)
{
    VECTOR_PUSH(&((struct scene *)scene)->counters, *counter);
}

static void keep_event(void *scene, const struct event *event)
{
    VECTOR_PUSH(&((struct scene *)scene)->events, *event);
}

/* Twice, as happens to all that is old. */
static void digest(struct scene *scene, uint64_t budget)
{
    struct error error;
    assert_true(slr_writer_flush(scene->writer, &error));
    for (int round = 0; round < 2; round++) {
        struct digest_source all = {scene->descriptor, SLR_HEADER_SIZE,
                                    (uint64_t)lseek(scene->descriptor, 0, SEEK_END)};
        assert_true(digest_write(&all, 1, scene->descriptor, budget, &error));
        assert_in_range(lseek(scene->descriptor, 0, SEEK_END), 1, budget);
    }
    lseek(scene->descriptor, 0, SEEK_SET);
    assert_true(slr_read(scene->descriptor, "test", &scene->tables,
                         (struct sink){scene, keep_sample, keep_counter, keep_event},
                         &(struct slr_progress){0}, &error));
}

static stack_id call(struct scene *scene, stack_id caller, const char *name)
{
    struct frame frame = {tables_add_string(&scene->tables, name), .kind = FRAME_PYTHON};
    return tables_add_stack(&scene->tables, caller, tables_add_frame(&scene->tables, frame));
}

static void add_sample(struct scene *scene, struct sample sample)
{
    sample.count = MAX(sample.count, 1);
    scene->sink.sample(scene->sink.context, &sample);
}

static void add_counter(struct scene *scene, uint64_t time, const char *name, int64_t value)
{
    struct counter counter = {time, value, 0, tables_add_string(&scene->tables, name)};
    scene->sink.counter(scene->sink.context, &counter);
}

static void add_event(struct scene *scene, uint64_t time, labels_id labels, const char *kind)
{
    struct event event = {time, labels,
                          tables_add_number_label(&scene->tables, 0, "at", (int64_t)time),
                          tables_add_string(&scene->tables, kind)};
    scene->sink.event(scene->sink.context, &event);
}

static size_t count_events(struct scene *scene, const char *kind)
{
    size_t count = 0;
    VECTOR_EACH (event, &scene->events)
        count += event->kind == tables_add_string(&scene->tables, kind);
    return count;
}

/* By the rule in docs/recording-format.md. */
static int64_t alive(const struct scene *scene, stack_id stack, uint64_t time)
{
    int64_t bytes = 0;
    VECTOR_EACH (sample, &scene->samples)
        if (sample->stack == stack && sample->time + sample->duration <= time)
            bytes += (int64_t)sample->weight * (sample->metric == METRIC_FREED ? -1 : 1);
    return bytes;
}

TEST(the_heaps_peak_and_what_is_left_stay_exact)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    stack_id leak = call(&scene, 0, "leak");
    stack_id churn = call(&scene, 0, "churn");
    for (uint64_t time = 10; time <= 10000; time += 10) {
        uint64_t size = time == 4000 ? 1000000 : 500;
        add_sample(&scene, (struct sample){time, 0, 1, 3, 0, leak, METRIC_ALLOCATED});
        add_sample(&scene, (struct sample){time, 0, 1, size, 0, churn, METRIC_ALLOCATED});
        add_sample(&scene, (struct sample){time, 10, 1, size, 0, churn, METRIC_FREED});
    }
    digest(&scene, MIB);
    assert_in_range(scene.samples.count, 1, 7);
    assert_int_equal(alive(&scene, churn, 4000), 1000000);
    assert_int_equal(alive(&scene, leak, 4000), 3 * 400);
    assert_int_equal(alive(&scene, churn, 10010), 0);
    assert_int_equal(alive(&scene, leak, 10010), 3 * 1000);
}

TEST(a_count_too_large_for_one_record_is_split)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    for (uint64_t time = 0; time < 3; time++)
        add_sample(&scene, (struct sample){time, 0, 3000000000, 6000000000, .metric = 99});
    digest(&scene, MIB);
    uint64_t count = 0;
    VECTOR_EACH (sample, &scene.samples) {
        assert_int_equal(sample->weight, 2 * sample->count);
        count += sample->count;
    }
    assert_int_equal(count, 9000000000);
}

TEST(curves_keep_their_peaks_and_never_add_up_to_more_than_there_was)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    for (uint64_t time = 0; time < 50000; time++) {
        int64_t anon = time == 31337 ? 990 : (int64_t)(time * 7919 % 800);
        add_counter(&scene, time, "memory.anon_bytes", anon);
        add_counter(&scene, time, "memory.held_bytes", anon);
        add_counter(&scene, time, "memory.cache_bytes", 1000 - anon);
        add_counter(&scene, time, "memory.pressure_percent", time == 777 ? 90 : 1);
        add_counter(&scene, time, "lost.late", 2);
    }
    digest(&scene, MIB);
    assert_in_range(scene.counters.count, 256, 2400);
    const char *names[] = {"memory.anon_bytes", "memory.cache_bytes", "memory.pressure_percent",
                           "lost.late", "memory.held_bytes"};
    int64_t levels[5] = {0};
    int64_t peaks[5] = {0};
    VECTOR_EACH (counter, &scene.counters) {
        size_t i = 0;
        while (strcmp(names[i], tables_string(&scene.tables, counter->name)) != 0)
            i++;
        levels[i] = counter->value + (i == 3 ? levels[i] : 0);
        peaks[i] = MAX(peaks[i], levels[i]);
        assert_in_range(levels[0] + levels[1], 0, 1000);
    }
    assert_memory_equal(peaks, ((int64_t[]){990, 1000, 90, 100000, 990}), sizeof peaks);
    assert_int_equal(levels[0], 49999 * 7919 % 800);
}

TEST(events_stay_unless_they_repeat_or_are_outdated)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    for (uint64_t time = 1; time <= 20; time++) {
        add_event(&scene, 0, 0, EVENT_START);
        add_event(&scene, time, 0, "memory_low");
        add_event(&scene, time, 0, "oom_kill");
    }
    digest(&scene, MIB);
    assert_int_equal(count_events(&scene, EVENT_START), 1);
    assert_int_equal(count_events(&scene, "oom_kill"), 20);
    assert_int_equal(count_events(&scene, EVENT_NOTE), 1);
    assert_int_equal(count_events(&scene, "memory_low"), 1);
    VECTOR_EACH (event, &scene.events)
        if (event->kind == tables_add_string(&scene.tables, "memory_low"))
            assert_int_equal(event->time, 20);
}

TEST(what_does_not_fit_is_folded_and_still_adds_up)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    struct tables *tables = &scene.tables;
    stack_id root = call(&scene, 0, "main");
    stack_id hot = call(&scene, root, "hot");
    stack_id grower = call(&scene, root, "grower");
    labels_id rank = tables_add_label(tables, 0, "rank", "3");
    labels_id parent = tables_add_label(tables, rank, LABEL_PID, "1");
    add_event(&scene, 0, parent, EVENT_PROCESS);
    add_event(&scene, 0, 0, "oom_kill");
    add_sample(&scene, (struct sample){0, 0, 1, 5, parent, grower, METRIC_GROWTH});
    for (uint64_t pid = 2; pid < 20002; pid++) {
        labels_id child = tables_add_number_label(tables, rank, LABEL_PID, (int64_t)pid);
        SCOPED_FREE char *name = heap_format("rare_%llx", pid * 0x9e3779b97f4a7c15ULL);
        add_event(&scene, pid, child, EVENT_PROCESS);
        add_sample(&scene, (struct sample){pid, 0, 1, 10, parent, hot});
        add_sample(&scene, (struct sample){pid, 0, 1, 10, child,
                                           call(&scene, call(&scene, root, name), "shared")});
        add_event(&scene, pid + 1, child, EVENT_PROCESS_END);
    }
    digest(&scene, 8 * KIB);
    stack_id folded = tables_add_stack(tables, root, tables_add_marker(tables, MARKER_COMPACTED));
    assert_int_equal(scene.samples.count, 3);
    assert_int_equal(alive(&scene, hot, SECOND), 200000);
    assert_int_equal(alive(&scene, call(&scene, folded, "shared"), SECOND), 200000);
    assert_int_equal(alive(&scene, grower, SECOND), 5);
    VECTOR_EACH (sample, &scene.samples)
        assert_string_equal(tables_label(tables, sample->labels, "rank"), "3");
    assert_int_equal(count_events(&scene, EVENT_PROCESS), 1);
    assert_int_equal(count_events(&scene, "oom_kill"), 1);
    assert_non_null(
        tables_label(tables, scene.events.items[scene.events.count - 1].attributes, "folded"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_heaps_peak_and_what_is_left_stay_exact),
        cmocka_unit_test(a_count_too_large_for_one_record_is_split),
        cmocka_unit_test(curves_keep_their_peaks_and_never_add_up_to_more_than_there_was),
        cmocka_unit_test(events_stay_unless_they_repeat_or_are_outdated),
        cmocka_unit_test(what_does_not_fit_is_folded_and_still_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
