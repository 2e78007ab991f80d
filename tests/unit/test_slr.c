/* The writer against the reader. tests/test_recording.py holds the reader against the format. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/scope.h"
#include "formats/recording.h"
#include "profile/slr_reader.h"
#include "profile/slr_writer.h"
#include "unit.h"

struct scene {
    int descriptor;
    struct tables written, read;
    struct slr_writer *writer;
    struct sink sink;
    struct error error;

    VECTOR(struct sample) samples;
    struct counter counter;
    struct event event;
};

static void scene_init(struct scene *scene)
{
    *scene = (struct scene){.descriptor = memfd_create("test", MFD_ALLOW_SEALING)};
    tables_init(&scene->written);
    tables_init(&scene->read);
    scene->writer = slr_writer_create(scene->descriptor, "test", &scene->written, &scene->error);
    assert_non_null(scene->writer);
    scene->sink = slr_writer_sink(scene->writer);
}

static void scene_deinit(struct scene *scene)
{
    slr_writer_destroy(scene->writer);
    tables_deinit(&scene->written);
    tables_deinit(&scene->read);
    VECTOR_DEINIT(&scene->samples);
    close(scene->descriptor);
}

static void keep_sample(void *scene, const struct sample *sample)
{
    VECTOR_PUSH(&((struct scene *)scene)->samples, *sample);
}

static void keep_counter(void *scene, const struct counter *counter)
{
    ((struct scene *)scene)->counter = *counter;
}

static void keep_event(void *scene, const struct event *event)
{
    ((struct scene *)scene)->event = *event;
}

static void read_back(struct scene *scene)
{
    struct slr_progress progress = {0};
    scene->samples.count = 0;
    lseek(scene->descriptor, 0, SEEK_SET);
    assert_true(slr_read(scene->descriptor, "test", &scene->read,
                         (struct sink){scene, keep_sample, keep_counter, keep_event}, &progress,
                         &scene->error));
    assert_false(progress.torn);
}

static void write_sample(struct scene *scene, uint64_t time, const char *name)
{
    stack_id stack = tables_add_stack(&scene->written, 0, tables_add_marker(&scene->written, name));
    scene->sink.sample(scene->sink.context,
                       &(struct sample){.time = time, .count = 1, .stack = stack});
}

static void flush(struct scene *scene)
{
    assert_true(slr_writer_flush(scene->writer, &scene->error));
}

static const char *leaf_name(const struct scene *scene, size_t index)
{
    frame_id frame = scene->read.stacks.items[scene->samples.items[index].stack].frame;
    return tables_string(&scene->read, scene->read.frames.items[frame].name);
}

TEST(every_field_comes_back)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    struct tables *tables = &scene.written;
    labels_id labels = tables_add_label(tables, 0, "a", "b");
    labels_id attributes = tables_add_label(tables, labels, "c", "d");
    struct frame frame = {1, 2, 3, 4, UINT32_MAX, 6, FRAME_JAVA, FRAME_INLINED};
    stack_id stack = tables_add_stack(tables, 0, tables_add_frame(tables, frame));
    stack = tables_add_stack(tables, stack, 1);
    struct sample sample = {
        INT64_MAX / 2, INT64_MAX / 2 + 1, UINT32_MAX, UINT64_MAX, labels, stack, 3, 9};
    struct counter counter = {5, INT64_MIN, labels, 3};
    scene.sink.sample(scene.sink.context, &sample);
    scene.sink.counter(scene.sink.context, &counter);
    scene.sink.event(scene.sink.context, &(struct event){0, labels, attributes, 4});
    flush(&scene);

    read_back(&scene);
    assert_int_equal(scene.samples.count, 1);
    assert_memory_equal(scene.samples.items, &sample, sizeof sample);
    assert_memory_equal(&scene.counter, &counter, sizeof counter);
    assert_memory_equal(&scene.read.frames.items[1], &frame, sizeof frame);
    assert_int_equal(scene.read.stacks.items[stack].parent, 1);
    assert_int_equal(scene.event.time, 0);
    assert_int_equal(scene.event.labels, labels);
    assert_string_equal(tables_string(&scene.read, scene.event.kind), "d");
    assert_string_equal(tables_label(&scene.read, scene.event.attributes, "c"), "d");
}

TEST(no_sample_ends_after_the_last_time)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    scene.sink.sample(scene.sink.context, &(struct sample){INT64_MAX - 2, INT64_MAX, 1});
    flush(&scene);
    read_back(&scene);
    assert_int_equal(scene.samples.count, 1);
    assert_int_equal(scene.samples.items[0].time, INT64_MAX - 2);
    assert_int_equal(scene.samples.items[0].duration, 2);
}

TEST(names_hold_across_blocks_and_segments)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    const size_t count = 30000;
    char name[200];
    for (size_t i = 0; i < count; i++) {
        if (i % 12000 == 0) {
            slr_writer_end_segment(scene.writer);
            tables_deinit(&scene.written);
            tables_init(&scene.written);
        }
        snprintf(name, sizeof name, "%*zu", (int)(i % 140), i % 7000);
        write_sample(&scene, i * 1000, name);
    }
    flush(&scene);

    read_back(&scene);
    assert_int_equal(scene.samples.count, count);
    assert_int_equal(scene.read.stacks.count, 7000 + 1);
    for (size_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "%*zu", (int)(i % 140), i % 7000);
        assert_string_equal(leaf_name(&scene, i), name);
        assert_int_equal(scene.samples.items[i].time, i * 1000);
    }
}

TEST(a_failure_to_write_lasts_and_keeps_what_was_flushed)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    write_sample(&scene, 1, "kept");
    flush(&scene);
    assert_int_equal(fcntl(scene.descriptor, F_ADD_SEALS, F_SEAL_GROW), 0);
    write_sample(&scene, 2, "lost");
    assert_false(slr_writer_flush(scene.writer, &scene.error));
    assert_false(slr_writer_flush(scene.writer, &scene.error));
    assert_string_equal(scene.error.message, "cannot write test: operation not permitted");

    read_back(&scene);
    assert_int_equal(scene.samples.count, 1);
    assert_string_equal(leaf_name(&scene, 0), "kept");
}

TEST(a_replay_leaves_out_what_was_appended_since)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene);
    write_sample(&scene, 1, "early");
    flush(&scene);
    char name[] = "test";
    struct recording_input input = {name, scene.descriptor};
    SCOPED(recording_deinit) struct recording recording = {&input, 1, name};
    assert_true(recording_load(&recording, false, &scene.error));
    write_sample(&scene, 2, "late");
    flush(&scene);

    struct sink sink = {&scene, keep_sample};
    assert_true(recording_replay(&recording, sink, &scene.error));
    assert_int_equal(scene.samples.count, 1);
    assert_int_equal(ftruncate(scene.descriptor, (off_t)input.length - 1), 0);
    assert_false(recording_replay(&recording, sink, &scene.error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_comes_back),
        cmocka_unit_test(names_hold_across_blocks_and_segments),
        cmocka_unit_test(a_failure_to_write_lasts_and_keeps_what_was_flushed),
        cmocka_unit_test(a_replay_leaves_out_what_was_appended_since),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
