/*
 * The `perf` engine. Each CPU that the job uses has a ring, and a copier thread that is pinned
 * there and sleeps on it. perf_copy.h tells why that gives Python frames of the same moment.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "capture/events/perf_copy.h"
#include "capture/scheduling.h"

#define COPIER_SLICE (200 * MICROSECOND)

enum {
    /* Half of what a user may lock for each CPU, which leaves room for the witnesses. */
    NATIVE_RING_SIZE = 256 << 10,
    SMALLEST_RING_SIZE = 64 << 10,
    WAITING_LIMIT = 8 << 20,
};

struct perf_post {
    pthread_mutex_t lock; /* A thread that migrates can have samples with two copiers. */
    struct perf_subject subject;
};

struct armed_event {
    uint64_t id;
    uint64_t cookie, period; /* 0 if it varies. */
    bool is_clock;
    struct perf_post *post;
};

struct station {
    struct perf_engine *engine;
    int event;
    struct perf_ring ring;
    pthread_t thread;
    bool is_started, is_pinned;
    VECTOR(struct armed_event) events;
    struct perf_copier copier;
    struct buffer scratch;
};

struct perf_engine {
    struct event_engine common;
    struct event_engine_needs needs;
    int idle_event, quit_event;
    VECTOR(struct station *) stations; /* By CPU. */
    uint64_t seen[RAW_SEEN_SLOTS];

    pthread_rwlock_t events_lock; /* A copier has it for reading while it uses a post. */
    pthread_mutex_t waiting_lock;
    struct buffer waiting, draining;
    atomic_uint_least64_t losses;
};

static bool hand_over(struct perf_engine *engine, const struct buffer *pieces)
{
    pthread_mutex_lock(&engine->waiting_lock);
    bool has_room = engine->waiting.length < WAITING_LIMIT;
    if (has_room)
        buffer_add(&engine->waiting, pieces->data, pieces->length);
    pthread_mutex_unlock(&engine->waiting_lock);
    atomic_fetch_add(&engine->losses, !has_room);
    return has_room;
}

static void take_sample(struct station *station, struct perf_record *record)
{
    uint64_t id = reader_u64(&record->body);
    VECTOR_EACH (event, &station->events) {
        if (event->id != id)
            continue;
        struct perf_sample sample;
        sample.head = (struct raw_piece){event->cookie, .period = event->period};
        sample.is_clock = event->is_clock;
        if (!perf_sample_parse(&sample, record, !event->period))
            return;
        pthread_mutex_lock(&event->post->lock);
        perf_copy(&station->copier, &event->post->subject, &sample);
        atomic_fetch_add(&station->engine->losses, station->copier.raw.room.has_failed);
        event->post->subject.dropped_copies += !hand_over(station->engine, &station->copier.pieces);
        pthread_mutex_unlock(&event->post->lock);
        return;
    }
}

static void *run_copier(void *argument)
{
    struct station *station = argument;
    struct perf_engine *engine = station->engine;
    scheduling_ask_for_slice(COPIER_SLICE);
    struct pollfd waits[] = {{station->event, POLLIN, 0}, {engine->quit_event, POLLIN, 0}};
    while ((poll(waits, ARRAY_LENGTH(waits), -1) >= 0 || errno == EINTR) && !waits[1].revents &&
           !(waits[0].revents & POLLHUP)) {
        for (struct perf_record record; perf_ring_peek(&station->ring, &station->scratch, &record);
             perf_ring_release(&station->ring, &record)) {
            if (record.header.type == PERF_RECORD_LOST)
                atomic_fetch_add(&engine->losses, reader_field(&record.body, 8, 8));
            if (record.header.type != PERF_RECORD_SAMPLE)
                continue;
            pthread_rwlock_rdlock(&engine->events_lock);
            take_sample(station, &record);
            pthread_rwlock_unlock(&engine->events_lock);
        }
    }
    return NULL;
}

static void destroy_station(struct station *station)
{
    if (!station)
        return;
    if (station->is_started)
        pthread_join(station->thread, NULL);
    perf_ring_unmap(&station->ring);
    scope_close(&station->event);
    perf_copier_deinit(&station->copier);
    buffer_deinit(&station->scratch);
    VECTOR_DEINIT(&station->events);
    free(station);
}

/* The ring belongs to an event of our own, which outlasts the job's threads. */
static struct station *create_station(struct perf_engine *engine, int cpu,
                                      enum perf_failure *failure)
{
    struct station *station = heap_allocate(1, sizeof *station);
    *station = (struct station){engine, event_engine_open_idle_event(false, cpu, failure)};
    perf_copier_init(&station->copier, engine->seen);
    size_t size = engine->needs.native ? NATIVE_RING_SIZE : SMALLEST_RING_SIZE;
    for (; station->event >= 0 && !station->ring.control && size >= SMALLEST_RING_SIZE; size /= 2)
        if (!perf_ring_map(&station->ring, station->event, size, false))
            *failure = PERF_NO_ROOM;
    if (station->ring.control) {
        station->is_pinned = scheduling_start_pinned(&station->thread, cpu, run_copier, station);
        station->is_started =
            station->is_pinned || pthread_create(&station->thread, NULL, run_copier, station) == 0;
    }
    if (station->is_started)
        return station;
    destroy_station(station);
    return NULL;
}

static void destroy(struct event_engine *common)
{
    struct perf_engine *engine = (struct perf_engine *)common;
    VECTOR_EACH (station, &engine->stations)
        if (*station)
            scheduling_unpin((*station)->thread);
    if (engine->quit_event >= 0)
        eventfd_write(engine->quit_event, 1);
    VECTOR_EACH (station, &engine->stations)
        destroy_station(*station);
    VECTOR_DEINIT(&engine->stations);
    scope_close(&engine->idle_event);
    scope_close(&engine->quit_event);
    buffer_deinit(&engine->waiting);
    buffer_deinit(&engine->draining);
    free(engine);
}

static bool open_post(struct event_engine *common, struct post *post, enum perf_failure *failure)
{
    struct perf_ring witness = {0};
    if (common->sees_python && !switch_witness_open(&witness, post->tid, failure))
        return false;
    struct perf_post *details = post->details = heap_allocate(1, sizeof *details);
    *details = (struct perf_post){PTHREAD_MUTEX_INITIALIZER, {post->memory, .witness = witness}};
    return true;
}

static void close_post(struct event_engine *common, struct post *post)
{
    struct perf_engine *engine = (struct perf_engine *)common;
    struct perf_post *details = post->details;
    pthread_rwlock_wrlock(&engine->events_lock);
    VECTOR_EACH (item, &engine->stations) {
        struct station *station = *item;
        for (size_t i = station ? station->events.count : 0; i-- > 0;)
            if (station->events.items[i].post == details)
                station->events.items[i] = station->events.items[--station->events.count];
    }
    pthread_rwlock_unlock(&engine->events_lock);
    perf_ring_unmap(&details->subject.witness);
    snapshot_plan_deinit(&details->subject.plan);
    free(details);
}

static void order(struct event_engine *common, struct post *post, const struct raw_order *order)
{
    (void)common;
    struct perf_post *details = post->details;
    pthread_mutex_lock(&details->lock);
    details->subject.order = *order;
    pthread_mutex_unlock(&details->lock);
}

static struct station *station_at(struct perf_engine *engine, int cpu, enum perf_failure *failure)
{
    VECTOR_EXTEND(&engine->stations, (size_t)cpu + 1);
    if (!engine->stations.items[cpu])
        engine->stations.items[cpu] = create_station(engine, cpu, failure);
    return engine->stations.items[cpu];
}

static int arm(struct event_engine *common, struct post *post, const struct trigger *trigger,
               enum perf_failure *failure)
{
    struct perf_engine *engine = (struct perf_engine *)common;
    struct perf_post *details = post->details;
    struct station *station = station_at(engine, trigger->cpu, failure);
    if (!station)
        return -1;
    struct perf_event_attr attributes = trigger->attributes;
    struct armed_event armed = {
        0, event_engine_cookie(post, trigger), attributes.freq ? 0 : attributes.sample_period,
        attributes.type == PERF_TYPE_SOFTWARE && attributes.config == PERF_COUNT_SW_CPU_CLOCK,
        details};
    *failure = PERF_UNSUPPORTED;
    if (armed.is_clock && !station->is_pinned && details->subject.order.state_count)
        return -1;
    perf_sample_ask(&attributes, details->subject.order.stack_guess, engine->needs.kernel);
    perf_end_at_exec(&attributes);
    attributes.disabled = attributes.use_clockid = true;
    attributes.clockid = CLOCK_MONOTONIC;
    attributes.wakeup_events = 1;
    int event = perf_open_on(&attributes, post->tid, trigger->cpu, failure);
    if (event < 0)
        return -1;
    if (ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, station->event) == 0 &&
        ioctl(event, PERF_EVENT_IOC_ID, &armed.id) == 0) {
        pthread_rwlock_wrlock(&engine->events_lock);
        VECTOR_PUSH(&station->events, armed);
        pthread_rwlock_unlock(&engine->events_lock);
        if (event_engine_enable(event, trigger))
            return event;
    }
    *failure = event_engine_failure(errno);
    scope_close(&event);
    return -1;
}

static uint64_t drain(struct event_engine *common)
{
    struct perf_engine *engine = (struct perf_engine *)common;
    pthread_mutex_lock(&engine->waiting_lock);
    struct buffer taken = engine->waiting;
    engine->waiting = engine->draining;
    pthread_mutex_unlock(&engine->waiting_lock);

    struct reader pieces = reader_over(taken.data, taken.length);
    while (reader_remaining(&pieces)) {
        struct reader piece = reader_slice(&pieces, reader_u64(&pieces));
        event_engine_take_piece(common, piece.data, piece.length);
    }
    buffer_truncate(&taken, 0);
    engine->draining = taken;
    return atomic_exchange(&engine->losses, 0);
}

struct event_engine *perf_engine_create(const struct event_engine_needs *needs, struct error *error)
{
    static const struct event_engine_methods methods = {destroy, open_post, close_post,
                                                        order,   arm,       drain};
    struct perf_engine *engine = heap_allocate(1, sizeof *engine);
    engine->common = (struct event_engine){&methods, .per_cpu = true, .post_limit = UINT16_MAX};
    engine->needs = *needs;
    engine->events_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_init(&engine->waiting_lock, NULL);
    engine->quit_event = eventfd(0, EFD_CLOEXEC);
    enum perf_failure failure;
    engine->idle_event = event_engine_open_idle_event(true, -1, &failure);
    engine->common.sees_kernel = engine->common.sees_python = engine->idle_event >= 0;
    if (engine->idle_event < 0)
        engine->idle_event = event_engine_open_idle_event(false, -1, &failure);
    if (engine->idle_event >= 0 && engine->quit_event >= 0)
        return &engine->common;
    error_set_errno(error,
                    failure == PERF_REFUSED   ? EPERM
                    : failure == PERF_NO_ROOM ? EMFILE
                                              : EOPNOTSUPP,
                    "cannot use the perf engine");
    destroy(&engine->common);
    return NULL;
}
