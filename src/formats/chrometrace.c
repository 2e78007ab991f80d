/*
 * Chrome's trace events, in py-spy's shape: a slice begins and ends where a thread's consecutive
 * stacks differ. Events are written as the recording is read, so only each track's are in order.
 */
#include "analysis/roots.h"
#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/frame_text.h"
#include "formats/json_writer.h"

enum {
    /* Intervals are jittered, so only a gap this many of them long means that samples are absent.
     */
    GAP_INTERVALS = 3,
    /* Tasks run side by side in one thread, so each gets a track, numbered past any kernel's ids.
     */
    FIRST_TASK_TID = 1 << 24,
};

struct track {
    int64_t pid, tid;
    stack_id roots, stack; /* The open slices. */
    uint64_t last_seen;
    uint64_t interval;
    uint64_t written; /* The time of the latest event. */
};

typedef VECTOR(frame_id) frame_path; /* Leaf first. */

struct tracer {
    struct aggregate *aggregate;
    const struct format_options *options;
    struct json_writer json;
    struct roots roots;
    struct frame_merger merger;

    VECTOR(struct track) tracks;
    /* To one more than a track's index. */
    struct map by_labels, by_thread, by_task;
    struct map thread_numbers; /* From 64-bit ids to small ones. */
    frame_path before, after;
};

static void tracer_deinit(struct tracer *tracer)
{
    roots_deinit(&tracer->roots);
    frame_merger_deinit(&tracer->merger);
    VECTOR_DEINIT(&tracer->tracks);
    VECTOR_DEINIT(&tracer->before);
    VECTOR_DEINIT(&tracer->after);
    map_deinit(&tracer->by_labels);
    map_deinit(&tracer->by_thread);
    map_deinit(&tracer->by_task);
    map_deinit(&tracer->thread_numbers);
}

static uint32_t find_or_add_track(struct tracer *tracer, struct map *index, uint64_t key,
                                  int64_t pid, int64_t tid)
{
    if (!map_get(index, key)) {
        VECTOR_PUSH(&tracer->tracks, (struct track){.pid = pid, .tid = tid});
        map_set(index, key, (uint32_t)tracer->tracks.count);
    }
    return map_get(index, key);
}

/* Forked workers share Python's thread id, so the pid is part of the key. */
static uint32_t find_thread_track(struct tracer *tracer, labels_id labels)
{
    uint32_t number = map_get(&tracer->by_labels, labels);
    if (number)
        return number;
    const struct tables *tables = &tracer->aggregate->tables;
    int64_t pid = aggregate_distinct_pid(tracer->aggregate, labels);
    pid = MAX(pid, 0);
    int64_t tid = tables_number_label(tables, labels, LABEL_THREAD_ID,
                                      tables_number_label(tables, labels, LABEL_TID, 0));
    if (!map_get(&tracer->thread_numbers, (uint64_t)tid))
        map_set(&tracer->thread_numbers, (uint64_t)tid, (uint32_t)tracer->thread_numbers.count + 1);
    uint64_t key = (uint64_t)pid << 24 ^ map_get(&tracer->thread_numbers, (uint64_t)tid);
    number = find_or_add_track(tracer, &tracer->by_thread, key, pid, tid);
    map_set(&tracer->by_labels, labels, number);
    return number;
}

/* The innermost `task NAME` frame, or 0. */
static frame_id find_task_frame(const struct tables *tables, stack_id stack)
{
    for (; stack; stack = tables->stacks.items[stack].parent) {
        frame_id id = tables->stacks.items[stack].frame;
        const struct frame *frame = &tables->frames.items[id];
        if (frame->kind == FRAME_MARKER &&
            text_starts_with(tables_string(tables, frame->name), "task "))
            return id;
    }
    return 0;
}

static struct track *find_track(struct tracer *tracer, const struct sample *sample)
{
    uint32_t number = find_thread_track(tracer, sample->labels);
    if (sample->flags & SAMPLE_TASK) {
        frame_id task = find_task_frame(&tracer->aggregate->tables, sample->stack);
        number = find_or_add_track(tracer, &tracer->by_task, map_key(number, task),
                                   tracer->tracks.items[number - 1].pid,
                                   FIRST_TASK_TID + (int64_t)tracer->by_task.count);
    }
    return &tracer->tracks.items[number - 1];
}

static void write_event(struct tracer *tracer, const struct track *track, frame_id id,
                        const char *phase)
{
    const struct tables *tables = &tracer->aggregate->tables;
    const struct frame *frame = &tables->frames.items[id];
    struct json_writer *json = &tracer->json;
    json_begin_object(json);
    json_begin_object(json_key(json, "args"));
    json_string(json_key(json, "filename"), frame_shown_file(tables, frame, true));
    if (tracer->options->lines == LINES_NONE)
        json_null(json_key(json, "line"));
    else
        json_unsigned(json_key(json, "line"), frame_shown_line(frame, tracer->options->lines));
    json_end_object(json);
    json_string(json_key(json, "cat"), "py-spy");
    SCOPED(buffer_deinit) struct buffer name = {0};
    frame_text_add_name(&name, tables, frame);
    json_string(json_key(json, "name"), buffer_string(&name));
    json_string(json_key(json, "ph"), phase);
    json_integer(json_key(json, "pid"), track->pid);
    json_integer(json_key(json, "tid"), track->tid);
    json_unsigned(json_key(json, "ts"), track->written / MICROSECOND);
    json_end_object(json);
}

static void list_frames(struct tracer *tracer, stack_id roots, stack_id stack, frame_path *path)
{
    const struct stack_node *stacks = tracer->aggregate->tables.stacks.items;
    const stack_id parts[] = {stack, roots};
    path->count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        for (stack_id node = parts[i]; node; node = stacks[node].parent)
            VECTOR_PUSH(path, frame_merger_choose(&tracer->merger, stacks[node].frame));
}

static void move_to(struct tracer *tracer, struct track *track, stack_id roots, stack_id stack,
                    uint64_t time)
{
    if (track->roots == roots && track->stack == stack)
        return;
    frame_path *before = &tracer->before;
    frame_path *after = &tracer->after;
    list_frames(tracer, track->roots, track->stack, before);
    list_frames(tracer, roots, stack, after);
    while (before->count && after->count &&
           before->items[before->count - 1] == after->items[after->count - 1]) {
        before->count--;
        after->count--;
    }
    track->written = MAX(track->written, time);
    VECTOR_EACH (frame, before)
        write_event(tracer, track, *frame, "E");
    while (after->count)
        write_event(tracer, track, after->items[--after->count], "B");
    track->roots = roots;
    track->stack = stack;
}

static void close_track(struct tracer *tracer, struct track *track)
{
    move_to(tracer, track, 0, 0, track->last_seen + track->interval);
}

/* Events take no time, so their slices span only the observations, and a counter tells how many
 * there were. */
static void trace_events(struct tracer *tracer, const struct sample *sample)
{
    struct track *track = find_track(tracer, sample);
    move_to(tracer, track, roots_of_sample(&tracer->roots, sample), sample->stack, sample->time);
    struct json_writer *json = &tracer->json;
    json_begin_object(json);
    json_begin_object(json_key(json, "args"));
    json_unsigned(json_key(json, view_unit_name(tracer->options->view)),
                  allocations_weigh(sample, tracer->options->view));
    json_end_object(json);
    SCOPED_FREE char *name = heap_format("%s%s", view_name(tracer->options->view),
                                         tracer->options->view.is_estimate ? " (estimated)" : "");
    json_string(json_key(json, "name"), name);
    json_string(json_key(json, "ph"), "C");
    json_integer(json_key(json, "pid"), track->pid);
    json_integer(json_key(json, "tid"), track->tid);
    json_unsigned(json_key(json, "ts"), sample->time / MICROSECOND);
    json_end_object(json);
    move_to(tracer, track, 0, 0, sample->time + sample->duration);
}

static void trace_sample(void *context, const struct sample *sample)
{
    struct tracer *tracer = context;
    struct view view = tracer->options->view;
    bool counts = view_accepts_sample(view, &tracer->aggregate->tables, sample);
    if (counts && view.metric != METRIC_TIME)
        trace_events(tracer, sample);
    if (sample->metric != METRIC_TIME || view.metric != METRIC_TIME)
        return;
    struct track *track = find_track(tracer, sample);
    /* Sums without times are laid end to end. */
    uint64_t time = sample->time;
    bool is_sum = sample->flags & SAMPLE_SUMMED;
    uint64_t interval = sample->weight / sample->count;
    if (is_sum)
        time = MAX(time, track->last_seen + track->interval);
    if (time > track->last_seen + GAP_INTERVALS * track->interval)
        close_track(tracer, track);
    if (counts)
        move_to(tracer, track, roots_of_sample(&tracer->roots, sample), sample->stack, time);
    else
        move_to(tracer, track, 0, 0, time);
    track->last_seen = time + (is_sum ? sample->weight - interval : sample->duration);
    track->interval = interval;
}

static bool write_chrometrace(struct recording *recording, const struct format_options *options,
                              FILE *stream, struct error *error)
{
    SCOPED(tracer_deinit)
    struct tracer tracer = {
        .aggregate = &recording->aggregate,
        .options = options,
        .json = {.stream = stream},
        .roots = {&recording->aggregate, options->processes, options->threads},
        .merger = {&recording->aggregate.tables, options->lines, .full_filenames = true},
    };
    json_begin_array(&tracer.json);
    if (!recording_replay(recording, (struct sink){&tracer, trace_sample}, error))
        return false;
    VECTOR_EACH (track, &tracer.tracks)
        close_track(&tracer, track);
    json_end_array(&tracer.json);
    return true;
}

const struct format format_chrometrace = {
    .name = "chrometrace",
    .extension = "json",
    .suffixes = (const char *const[]){".trace.json", NULL},
    .write = write_chrometrace,
};
