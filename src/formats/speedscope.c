/*
 * speedscope's JSON, in py-spy's shape: a profile for each thread, with every sample in order.
 *
 * The recording interleaves the threads and the output does not. So that memory stays flat, each
 * pass over the recording writes one thread as it comes, and holds back as many of the next ones as
 * fit in a fixed budget.
 */
#include <inttypes.h>

#include "analysis/roots.h"
#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "formats/format.h"
#include "formats/frame_text.h"
#include "formats/json_writer.h"

#define HELD_RUN_LIMIT (2 * MIB / sizeof(struct run))

struct run {
    stack_id roots, stack;
    uint32_t count;
};

struct weight_run {
    uint64_t interval;
    uint64_t count;
};

struct thread {
    labels_id labels; /* The latest, since a thread may get its name late. */
    char *name;
    size_t records;
    uint64_t weight;
    VECTOR(struct weight_run) weights;

    enum {
        THREAD_PASSED_OVER,
        THREAD_STREAMED,
        THREAD_HELD
    } state; /* In this pass. */
    VECTOR(struct run) held;
};

struct exporter {
    struct aggregate *aggregate;
    const struct format_options *options;
    struct json_writer json;
    struct roots roots;
    struct frame_merger merger;

    VECTOR(struct thread) threads;
    struct map threads_by_labels, threads_by_id; /* To one more than the index. */
    VECTOR(frame_id) frames;                     /* In the order of their numbers in the output. */
    struct map frame_numbers;                    /* To one more than the number. */
    VECTOR(uint32_t) path;
};

static void exporter_deinit(struct exporter *exporter)
{
    VECTOR_EACH (thread, &exporter->threads) {
        free(thread->name);
        VECTOR_DEINIT(&thread->weights);
        VECTOR_DEINIT(&thread->held);
    }
    VECTOR_DEINIT(&exporter->threads);
    VECTOR_DEINIT(&exporter->frames);
    VECTOR_DEINIT(&exporter->path);
    map_deinit(&exporter->threads_by_labels);
    map_deinit(&exporter->threads_by_id);
    map_deinit(&exporter->frame_numbers);
    roots_deinit(&exporter->roots);
    frame_merger_deinit(&exporter->merger);
}

static struct thread *find_thread(struct exporter *exporter, labels_id labels)
{
    uint32_t number = map_get(&exporter->threads_by_labels, labels);
    if (number)
        return &exporter->threads.items[number - 1];
    struct tables *tables = &exporter->aggregate->tables;
    SCOPED(buffer_deinit) struct buffer id = {0};
    buffer_format(&id, "%" PRId64 " ", aggregate_distinct_pid(exporter->aggregate, labels));
    roots_add_thread_id(&id, tables, labels);
    uint64_t key = tables_add_string(tables, buffer_string(&id));
    number = map_get(&exporter->threads_by_id, key);
    if (!number) {
        VECTOR_PUSH(&exporter->threads, (struct thread){0});
        number = (uint32_t)exporter->threads.count;
        map_set(&exporter->threads_by_id, key, number);
    }
    map_set(&exporter->threads_by_labels, labels, number);
    return &exporter->threads.items[number - 1];
}

/* Events need not divide evenly among their observations, and sums have none, so they stay whole.
 */
static uint64_t count_entries(const struct sample *sample)
{
    return sample->metric == METRIC_TIME ? format_entries(sample) : 1;
}

static void survey_sample(void *context, const struct sample *sample)
{
    struct exporter *exporter = context;
    if (!view_accepts_sample(exporter->options->view, &exporter->aggregate->tables, sample))
        return;
    struct thread *thread = find_thread(exporter, sample->labels);
    thread->labels = sample->labels;
    thread->records++;
    uint64_t weight = allocations_weigh(sample, exporter->options->view);
    thread->weight += weight;
    uint64_t interval = weight / count_entries(sample);
    size_t runs = thread->weights.count;
    if (runs && thread->weights.items[runs - 1].interval == interval)
        thread->weights.items[runs - 1].count += count_entries(sample);
    else
        VECTOR_PUSH(&thread->weights, (struct weight_run){interval, count_entries(sample)});
}

static char *name_thread(struct exporter *exporter, labels_id labels)
{
    const struct tables *tables = &exporter->aggregate->tables;
    const char *name = tables_label(tables, labels, LABEL_THREAD);
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (exporter->options->processes)
        buffer_format(&text, "Process %" PRId64 " ", aggregate_pid(exporter->aggregate, labels));
    buffer_add_string(&text, "Thread ");
    roots_add_thread_id(&text, tables, labels);
    const char *place = aggregate_place(exporter->aggregate, labels);
    return heap_format("%s \"%s\"%s%s%s", buffer_string(&text), name ? name : "",
                       place ? " on " : "", place ? place : "",
                       exporter->options->view.is_estimate ? " (estimated)" : "");
}

static void number_frames(struct exporter *exporter, stack_id stack)
{
    const struct stack_node *stacks = exporter->aggregate->tables.stacks.items;
    for (; stack; stack = stacks[stack].parent) {
        frame_id frame = frame_merger_choose(&exporter->merger, stacks[stack].frame);
        uint32_t number = map_get(&exporter->frame_numbers, frame);
        if (!number) {
            VECTOR_PUSH(&exporter->frames, frame);
            number = (uint32_t)exporter->frames.count;
            map_set(&exporter->frame_numbers, frame, number);
        }
        VECTOR_PUSH(&exporter->path, number - 1);
    }
}

static void write_run(struct exporter *exporter, struct run run)
{
    exporter->path.count = 0;
    number_frames(exporter, run.stack);
    number_frames(exporter, run.roots);
    for (uint32_t i = 0; i < run.count && !ferror_unlocked(exporter->json.stream); i++) {
        json_begin_array(&exporter->json);
        for (size_t depth = exporter->path.count; depth-- > 0;)
            json_unsigned(&exporter->json, exporter->path.items[depth]);
        json_end_array(&exporter->json);
    }
}

static void route_sample(void *context, const struct sample *sample)
{
    struct exporter *exporter = context;
    uint32_t number = map_get(&exporter->threads_by_labels, sample->labels);
    if (!number ||
        !view_accepts_sample(exporter->options->view, &exporter->aggregate->tables, sample))
        return;
    struct thread *thread = &exporter->threads.items[number - 1];
    if (thread->state == THREAD_PASSED_OVER)
        return;
    struct run run = {roots_of_sample(&exporter->roots, sample), sample->stack,
                      (uint32_t)count_entries(sample)};
    if (thread->state == THREAD_STREAMED)
        write_run(exporter, run);
    else
        VECTOR_PUSH(&thread->held, run);
}

static double in_unit(struct view view, uint64_t weight)
{
    return view_unit(view) == UNIT_SAMPLES ? clock_seconds(weight) : (double)weight;
}

static void begin_profile(struct json_writer *json, struct view view, const struct thread *thread)
{
    static const char *const units[] = {
        [UNIT_SAMPLES] = "seconds", [UNIT_EVENTS] = "none", [UNIT_BYTES] = "bytes"};
    json_begin_object(json);
    json_string(json_key(json, "type"), "sampled");
    json_string(json_key(json, "name"), thread->name);
    json_string(json_key(json, "unit"), units[view_unit(view)]);
    json_number(json_key(json, "startValue"), 0);
    json_number(json_key(json, "endValue"), in_unit(view, thread->weight));
    json_begin_array(json_key(json, "samples"));
}

static void end_profile(struct json_writer *json, struct view view, struct thread *thread)
{
    json_end_array(json);
    json_begin_array(json_key(json, "weights"));
    VECTOR_EACH (run, &thread->weights) {
        char text[JSON_NUMBER_SIZE];
        size_t length = json_format_number(text, in_unit(view, run->interval));
        for (uint64_t i = 0; i < run->count && !ferror_unlocked(json->stream); i++)
            json_verbatim(json, text, length);
    }
    json_end_array(json);
    json_end_object(json);
    thread->state = THREAD_PASSED_OVER;
    VECTOR_DEINIT(&thread->held);
}

static int compare_names(const void *one, const void *other)
{
    return strcmp((*(struct thread *const *)one)->name, (*(struct thread *const *)other)->name);
}

static bool write_profiles(struct exporter *exporter, struct recording *recording,
                           struct error *error)
{
    size_t count = exporter->threads.count;
    SCOPED_FREE struct thread **order = heap_allocate(count, sizeof(struct thread *));
    for (size_t i = 0; i < count; i++) {
        order[i] = &exporter->threads.items[i];
        order[i]->name = name_thread(exporter, order[i]->labels);
    }
    qsort((void *)order, count, sizeof(struct thread *), compare_names);

    for (size_t first = 0, end = 0; first < count; first = end) {
        order[first]->state = THREAD_STREAMED;
        size_t room = HELD_RUN_LIMIT;
        for (end = first + 1; end < count && order[end]->records <= room; end++) {
            room -= order[end]->records;
            order[end]->state = THREAD_HELD;
            VECTOR_RESERVE(&order[end]->held, order[end]->records);
        }
        begin_profile(&exporter->json, exporter->options->view, order[first]);
        if (!recording_replay(recording, (struct sink){exporter, route_sample}, error))
            return false;
        end_profile(&exporter->json, exporter->options->view, order[first]);
        for (size_t i = first + 1; i < end; i++) {
            begin_profile(&exporter->json, exporter->options->view, order[i]);
            VECTOR_EACH (run, &order[i]->held)
                write_run(exporter, *run);
            end_profile(&exporter->json, exporter->options->view, order[i]);
        }
    }
    return true;
}

static void write_frames(struct exporter *exporter)
{
    const struct tables *tables = &exporter->aggregate->tables;
    struct json_writer *json = &exporter->json;
    json_begin_array(json);
    VECTOR_EACH (id, &exporter->frames) {
        const struct frame *frame = &tables->frames.items[*id];
        json_begin_object(json);
        SCOPED(buffer_deinit) struct buffer name = {0};
        frame_text_add_name(&name, tables, frame);
        json_string(json_key(json, "name"), buffer_string(&name));
        json_string(json_key(json, "file"), frame_shown_file(tables, frame, true));
        if (exporter->options->lines == LINES_NONE)
            json_null(json_key(json, "line"));
        else
            json_unsigned(json_key(json, "line"),
                          frame_shown_line(frame, exporter->options->lines));
        json_null(json_key(json, "col"));
        json_end_object(json);
    }
    json_end_array(json);
}

static bool write_speedscope(struct recording *recording, const struct format_options *options,
                             FILE *stream, struct error *error)
{
    SCOPED(exporter_deinit)
    struct exporter exporter = {
        .aggregate = &recording->aggregate,
        .options = options,
        .json = {.stream = stream},
        .roots = {&recording->aggregate, options->processes, options->threads},
        .merger = {&recording->aggregate.tables, options->lines, .full_filenames = true},
    };
    if (!recording_replay(recording, (struct sink){&exporter, survey_sample}, error))
        return false;

    struct json_writer *json = &exporter.json;
    json_begin_object(json);
    json_string(json_key(json, "$schema"), "https://www.speedscope.app/file-format-schema.json");
    json_begin_array(json_key(json, "profiles"));
    if (!write_profiles(&exporter, recording, error))
        return false;
    json_end_array(json);
    json_begin_object(json_key(json, "shared"));
    json_key(json, "frames");
    write_frames(&exporter);
    json_end_object(json);
    json_null(json_key(json, "activeProfileIndex"));
    json_string(json_key(json, "exporter"), "sidelight@" SIDELIGHT_VERSION);
    json_string(json_key(json, "name"), recording_title(recording));
    json_end_object(json);
    return true;
}

const struct format format_speedscope = {
    .name = "speedscope",
    .extension = "json",
    .suffixes = (const char *const[]){".speedscope.json", NULL},
    .write = write_speedscope,
};
