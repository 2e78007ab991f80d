#include "capture/births.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "capture/events/perf_ring.h"
#include "capture/perf_open.h"
#include "capture/scheduling.h"
#include "target/command_line.h"

#define RING_SIZE (32 * KIB)
#define SLICE (100 * MICROSECOND)

/* The kernel reports an exec before it has laid out the arguments. */
#define ARGUMENTS_WAIT (50 * MICROSECOND)
#define ARGUMENTS_PATIENCE (2 * MILLISECOND)

enum {
    OPEN_LIMIT = 512, /* A thread needs one for each CPU, and each new thread a copy of those. */
    CPU_LIMIT = 256,
    PASS_LIMIT = 8,
    WAITING_LIMIT = 1 << 14,
};

struct cpu_ring {
    int cpu, event;
    struct perf_ring ring;
};

struct births {
    pthread_t thread;
    int wake;
    atomic_bool is_stopping;

    pthread_mutex_t lock;
    pid_list asked;
    birth_events waiting;

    /* The thread's own. */
    VECTOR(struct cpu_ring) rings;
    VECTOR(int) events;
    struct buffer scratch;
};

static struct perf_event_attr attributes_of_nothing(void)
{
    struct perf_event_attr attributes = perf_attributes(
        &(struct perf_event){"dummy", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, SCOPE_USER});
    attributes.use_clockid = attributes.sample_id_all = attributes.watermark = 1;
    attributes.clockid = CLOCK_MONOTONIC;
    attributes.sample_type = PERF_SAMPLE_TIME;
    attributes.wakeup_watermark = 1;
    return attributes;
}

/* They belong to events on our own thread, which cannot end before us. */
static void open_rings(struct births *births, pid_t first)
{
    cpu_set_t ours;
    cpu_set_t theirs;
    CPU_ZERO(&ours);
    CPU_ZERO(&theirs);
    sched_getaffinity(getpid(), sizeof ours, &ours);
    sched_getaffinity(first, sizeof theirs, &theirs);
    CPU_OR(&ours, &ours, &theirs);
    struct perf_event_attr attributes = attributes_of_nothing();
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&ours) <= CPU_LIMIT; cpu++) {
        enum perf_failure failure;
        struct cpu_ring made = {
            cpu, CPU_ISSET(cpu, &ours) ? perf_open_on(&attributes, gettid(), cpu, &failure) : -1};
        if (made.event >= 0 && perf_ring_map(&made.ring, made.event, RING_SIZE, false))
            VECTOR_PUSH(&births->rings, made);
        else if (made.event >= 0)
            close(made.event);
        else if (CPU_ISSET(cpu, &ours) && failure == PERF_REFUSED)
            return;
    }
}

/* An inherited event can write only to the ring of one CPU. */
static void follow(struct births *births, pid_t pid)
{
    struct perf_event_attr attributes = attributes_of_nothing();
    attributes.inherit = attributes.task = attributes.comm = attributes.comm_exec = 1;
    pid_list tids = {0};
    SCOPED_FREE char *path = heap_format("/proc/%d/task", pid);
    proc_list(-1, path, &tids);
    size_t room = (OPEN_LIMIT - births->events.count) / births->rings.count;
    for (size_t i = 0; i < MIN(tids.count, (room + 1) / 2); i++) {
        VECTOR_EACH (ring, &births->rings) {
            enum perf_failure failure;
            int event = perf_open_on(&attributes, tids.items[i], ring->cpu, &failure);
            if (event >= 0 && ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->event) == 0)
                VECTOR_PUSH(&births->events, event);
            else
                scope_close(&event);
        }
    }
    VECTOR_DEINIT(&tids);
}

static bool is_renamed(const struct process *process, const char *name)
{
    SCOPED(buffer_deinit) struct buffer now = {0};
    SCOPED_FREE char *line = heap_format("%s\n", name);
    process_load(process, "comm", KIB, &now);
    return now.length && strcmp(buffer_string(&now), line) != 0;
}

/* By the time that there are arguments, they may be those of the next exec. */
static char *read_command(pid_t pid, const char *name, uint64_t time)
{
    struct error ignored;
    SCOPED(process_deinit) struct process process;
    if (!process_init(&process, pid, &ignored))
        return heap_copy_string(name);
    for (;;) {
        char *command = command_line_of(&process, false);
        bool has_arguments = *command;
        if (has_arguments && !is_renamed(&process, name))
            return command;
        free(command);
        if (has_arguments || clock_now() > time + ARGUMENTS_PATIENCE || !process_is_alive(&process))
            return heap_copy_string(name);
        clock_sleep_until(clock_now() + ARGUMENTS_WAIT);
    }
}

/* Every record ends with its time. An exec's command is its name for now. */
static void parse(struct perf_record record, birth_events *events)
{
    uint32_t ids[4] = {0};
    struct birth_event event = {0};
    size_t size = record.header.size - sizeof record.header;
    const uint8_t *body = reader_bytes(&record.body, size);
    if (!body || size < sizeof ids + sizeof event.time)
        return;
    memcpy(ids, body, sizeof ids);
    memcpy(&event.time, body + size - sizeof event.time, sizeof event.time);
    event.pid = (pid_t)ids[0];
    event.parent = (pid_t)ids[1];
    uint32_t type = record.header.type;
    if (type == PERF_RECORD_COMM && record.header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        event.kind = BIRTH_EXEC;
        event.command = heap_format("%.*s", (int)(size - 16), (const char *)body + 8);
    } else if ((type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) && ids[0] == ids[2]) {
        event.kind = type == PERF_RECORD_FORK ? BIRTH_FORK : BIRTH_EXIT;
    } else {
        return;
    }
    VECTOR_PUSH(events, event);
}

static int compare_times(const void *one, const void *other)
{
    const struct birth_event *left = one;
    const struct birth_event *right = other;
    return (left->time > right->time) - (left->time < right->time);
}

static bool is_superseded(const birth_events *events, const struct birth_event *event)
{
    for (const struct birth_event *later = event + 1; later < events->items + events->count;
         later++)
        if (later->pid == event->pid)
            return true;
    return false;
}

static bool drain_rings(struct births *births, birth_events *events)
{
    size_t before = events->count;
    VECTOR_EACH (ring, &births->rings) {
        for (struct perf_record record; perf_ring_peek(&ring->ring, &births->scratch, &record);) {
            parse(record, events);
            perf_ring_release(&ring->ring, &record);
        }
    }
    return events->count > before;
}

static void collect(struct births *births)
{
    /* What led to an event may have reached another ring just after we had emptied that. */
    birth_events events = {0};
    for (int pass = 0; pass < PASS_LIMIT && drain_rings(births, &events); pass++)
        continue;
    if (events.count)
        qsort(events.items, events.count, sizeof *events.items, compare_times);
    VECTOR_EACH (event, &events) {
        if (event->kind == BIRTH_EXEC && !is_superseded(&events, event)) {
            SCOPED_FREE char *name = event->command;
            event->command = read_command(event->pid, name, event->time);
        }
        pthread_mutex_lock(&births->lock);
        if (births->waiting.count < WAITING_LIMIT)
            VECTOR_PUSH(&births->waiting, *event);
        else
            free(event->command);
        pthread_mutex_unlock(&births->lock);
    }
    VECTOR_DEINIT(&events);
}

static void follow_asked(struct births *births, bool *has_tried)
{
    pthread_mutex_lock(&births->lock);
    pid_list asked = births->asked;
    births->asked = (pid_list){0};
    pthread_mutex_unlock(&births->lock);
    if (asked.count && !*has_tried)
        open_rings(births, asked.items[0]);
    *has_tried |= asked.count;
    for (size_t i = 0; births->rings.count && i < asked.count; i++)
        follow(births, asked.items[i]);
    VECTOR_DEINIT(&asked);
}

static void *run(void *argument)
{
    struct births *births = argument;
    scheduling_ask_for_slice(SLICE);
    for (bool has_tried = false; !atomic_load(&births->is_stopping);) {
        struct pollfd waits[CPU_LIMIT + 1] = {{births->wake, POLLIN}};
        for (size_t i = 0; i < births->rings.count; i++)
            waits[i + 1] = (struct pollfd){births->rings.items[i].event, POLLIN};
        poll(waits, births->rings.count + 1, -1);
        eventfd_t ignored;
        if (waits[0].revents && eventfd_read(births->wake, &ignored) == 0 &&
            !atomic_load(&births->is_stopping))
            follow_asked(births, &has_tried);
        collect(births);
    }
    return NULL;
}

struct births *births_create(void)
{
    struct births *births = heap_allocate(1, sizeof *births);
    *births = (struct births){.wake = eventfd(0, EFD_CLOEXEC), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (births->wake >= 0 && pthread_create(&births->thread, NULL, run, births) == 0)
        return births;
    scope_close(&births->wake);
    free(births);
    return NULL;
}

void births_stop(struct births *births)
{
    if (atomic_exchange(&births->is_stopping, true))
        return;
    eventfd_write(births->wake, 1);
    pthread_join(births->thread, NULL);
    collect(births);
}

void births_destroy(struct births *births)
{
    if (!births)
        return;
    births_stop(births);
    VECTOR_EACH (event, &births->events)
        close(*event);
    VECTOR_EACH (ring, &births->rings) {
        perf_ring_unmap(&ring->ring);
        close(ring->event);
    }
    VECTOR_EACH (event, &births->waiting)
        free(event->command);
    VECTOR_DEINIT(&births->events);
    VECTOR_DEINIT(&births->rings);
    VECTOR_DEINIT(&births->waiting);
    VECTOR_DEINIT(&births->asked);
    buffer_deinit(&births->scratch);
    close(births->wake);
    free(births);
}

void births_follow(struct births *births, pid_t pid)
{
    pthread_mutex_lock(&births->lock);
    VECTOR_PUSH(&births->asked, pid);
    pthread_mutex_unlock(&births->lock);
    eventfd_write(births->wake, 1);
}

birth_events births_take(struct births *births)
{
    pthread_mutex_lock(&births->lock);
    birth_events events = births->waiting;
    births->waiting = (birth_events){0};
    pthread_mutex_unlock(&births->lock);
    return events;
}
