#include "recorder/windows.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "profile/copier.h"

/* Between cuts that no window asks for. They keep the figures fresh. */
#define CUT_INTERVAL (2 * SECOND)

struct window {
    uint64_t id;
    struct window_request request;
    struct recording *recording; /* NULL until the tick at which it opens. */
    struct copier copier;
    uint64_t start, end;
};

struct windows {
    const struct recorder *recorder;
    pthread_mutex_t lock; /* For all that follows. */
    VECTOR(struct window) all;
    uint64_t last_id;
    bool has_ended;
    struct event start; /* Of the recorder's current segment. */
    struct agent_figures figures;
    VECTOR(char *) notes;
};

struct windows *windows_create(const struct recorder *recorder)
{
    struct windows *windows = heap_allocate(1, sizeof *windows);
    *windows = (struct windows){recorder, PTHREAD_MUTEX_INITIALIZER};
    return windows;
}

void window_recording_destroy(struct recording *recording)
{
    if (recording)
        recording_deinit(recording);
    free(recording);
}

static void remove_window(struct windows *windows, size_t index)
{
    struct window *window = &windows->all.items[index];
    copier_deinit(&window->copier);
    window_recording_destroy(window->recording);
    *window = windows->all.items[--windows->all.count];
}

void windows_destroy(struct windows **pointer)
{
    struct windows *windows = *pointer;
    if (!windows)
        return;
    while (windows->all.count)
        remove_window(windows, 0);
    VECTOR_DEINIT(&windows->all);
    VECTOR_EACH (note, &windows->notes)
        free(*note);
    VECTOR_DEINIT(&windows->notes);
    free(windows);
    *pointer = NULL;
}

static void begin(struct windows *windows, struct window *window, uint64_t now)
{
    window->recording = heap_allocate(1, sizeof *window->recording);
    *window->recording = (struct recording){.name = "the agent's profile", .loaded = true};
    struct aggregate *aggregate = &window->recording->aggregate;
    aggregate_init(aggregate, true);
    window->copier = (struct copier){&windows->recorder->tables, &aggregate->tables};
    window->start = now;
    /* A series keeps its rhythm, unless we were stopped for longer than one of its windows. */
    uint64_t duration = window->request.duration;
    window->end = (window->end && now < window->end + duration / 2 ? window->end : now) + duration;

    /* The wall clock may have been set since we began. */
    labels_id attributes = tables_add_number_label(
        &aggregate->tables, copier_labels(&window->copier, windows->start.attributes), "unix_ns",
        (int64_t)(clock_wall() - (clock_now() - now)));
    aggregate_sink(aggregate).event(
        aggregate, &(struct event){0, copier_labels(&window->copier, windows->start.labels),
                                   attributes, tables_add_string(&aggregate->tables, EVENT_START)});
}

static void deliver(struct window *window, uint64_t now)
{
    struct aggregate *aggregate = &window->recording->aggregate;
    aggregate_sink(aggregate).counter(
        aggregate, &(struct counter){.time = now - window->start,
                                     .value = 1,
                                     .name = tables_add_string(&aggregate->tables, COUNTER_ALIVE)});
    aggregate_finish(aggregate);
    copier_deinit(&window->copier);
    window->request.done(window->request.context, window->recording);
    window->recording = NULL;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct windows *windows = context;
    uint64_t time = windows->recorder->journal.start + sample->time;
    pthread_mutex_lock(&windows->lock);
    VECTOR_EACH (window, &windows->all) {
        if (!window->recording)
            continue;
        struct sample copy = *sample;
        copy.time = time - MIN(window->start, time);
        copy.labels = copier_labels(&window->copier, sample->labels);
        copy.stack = copier_stack(&window->copier, sample->stack);
        struct sink sink = aggregate_sink(&window->recording->aggregate);
        sink.sample(sink.context, &copy);
    }
    pthread_mutex_unlock(&windows->lock);
}

static void add_event(void *context, const struct event *event)
{
    struct windows *windows = context;
    const struct tables *tables = &windows->recorder->tables;
    const char *kind = tables_string(tables, event->kind);
    pthread_mutex_lock(&windows->lock);
    if (strcmp(kind, EVENT_START) == 0)
        windows->start = *event;
    else if (strcmp(kind, EVENT_NOTE) == 0)
        VECTOR_PUSH(&windows->notes,
                    heap_copy_string(tables_label(tables, event->attributes, "text")));
    pthread_mutex_unlock(&windows->lock);
}

static bool wants_cut(void *context, uint64_t now)
{
    struct windows *windows = context;
    bool is_due = false;
    pthread_mutex_lock(&windows->lock);
    windows->figures.last_tick = now;
    VECTOR_EACH (window, &windows->all)
        is_due |= !window->recording || now >= window->end;
    pthread_mutex_unlock(&windows->lock);
    return is_due;
}

/* All that came before the last tick has been written. */
static bool turn_windows(void *context, struct error *error)
{
    (void)error;
    struct windows *windows = context;
    const struct recorder *recorder = windows->recorder;
    uint64_t now = MAX(recorder->journal.last_tick, recorder->journal.start);
    uint64_t processes = 0;
    VECTOR_EACH (subject, &recorder->family.subjects)
        processes += subject_is_ready(*subject);

    pthread_mutex_lock(&windows->lock);
    windows->figures.processes = processes;
    windows->figures.kept = recorder->journal.kept;
    windows->figures.lost = recorder->journal.lost;
    for (size_t i = windows->all.count; i-- > 0;) {
        struct window *window = &windows->all.items[i];
        bool closes = window->recording && now >= window->end;
        if (closes)
            deliver(window, now);
        if (closes && !window->request.repeats)
            remove_window(windows, i);
        else if (!window->recording)
            begin(windows, window, now);
    }
    pthread_mutex_unlock(&windows->lock);
    return true;
}

static void forget_ids(void *context)
{
    struct windows *windows = context;
    pthread_mutex_lock(&windows->lock);
    VECTOR_EACH (window, &windows->all)
        copier_deinit(&window->copier);
    pthread_mutex_unlock(&windows->lock);
}

struct recorder_output windows_output(struct windows *windows)
{
    return (struct recorder_output){{windows, add_sample, NULL, add_event},
                                    turn_windows,
                                    forget_ids,
                                    CUT_INTERVAL,
                                    .wants_cut = wants_cut};
}

uint64_t windows_open(struct windows *windows, struct window_request request)
{
    pthread_mutex_lock(&windows->lock);
    uint64_t id = windows->has_ended || windows->all.count == WINDOW_LIMIT ? 0 : ++windows->last_id;
    if (id)
        VECTOR_PUSH(&windows->all, (struct window){id, request});
    pthread_mutex_unlock(&windows->lock);
    return id;
}

void windows_cancel(struct windows *windows, uint64_t id)
{
    pthread_mutex_lock(&windows->lock);
    for (size_t i = windows->all.count; i-- > 0;)
        if (windows->all.items[i].id == id)
            remove_window(windows, i);
    pthread_mutex_unlock(&windows->lock);
}

void windows_end(struct windows *windows)
{
    pthread_mutex_lock(&windows->lock);
    windows->has_ended = true;
    while (windows->all.count) {
        struct window *window = &windows->all.items[0];
        if (window->recording)
            deliver(window, MAX(windows->figures.last_tick, window->start));
        remove_window(windows, 0);
    }
    pthread_mutex_unlock(&windows->lock);
}

struct agent_figures windows_figures(struct windows *windows)
{
    pthread_mutex_lock(&windows->lock);
    struct agent_figures figures = windows->figures;
    pthread_mutex_unlock(&windows->lock);
    return figures;
}

char *windows_take_note(struct windows *windows)
{
    pthread_mutex_lock(&windows->lock);
    char *note = windows->notes.count ? windows->notes.items[0] : NULL;
    if (note)
        memmove(windows->notes.items, windows->notes.items + 1,
                --windows->notes.count * sizeof note);
    pthread_mutex_unlock(&windows->lock);
    return note;
}
