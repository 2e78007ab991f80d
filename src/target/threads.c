#include "target/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

/*
 * The clock shows a thread only once it has left its CPU or met a scheduler tick, so a short burst
 * by a thread that is not watched is noticed when it is over. A thread that does real work after a
 * long sleep is therefore watched for as long again.
 */
#define SHORTEST_PATIENCE SECOND
#define LONGEST_PATIENCE (60 * SECOND)
#define REAL_WORK (200 * MICROSECOND)

/* Watched threads that are counted between our two readings can hide a sleeper's few microseconds.
 */
#define FULL_LOOK_INTERVAL SECOND

/*
 * The kernel visits every thread to read the clock. While many sleep on, it is read less often:
 * after this part of the time for which none has woken, and within this much for each sleeper.
 */
#define CLOCK_DELAY_DIVISOR 32
#define CLOCK_DELAY_PER_SLEEPER (200 * MICROSECOND)
#define LONGEST_CLOCK_DELAY (40 * MILLISECOND)

/* The weight of the past in cpu_share, at each look. */
#define SHARE_MEMORY 0.8

enum {
    PATH_SIZE = 48,
    MANY_SLEEPERS = 64
};

/* Reading an open file again costs a third of opening it anew, so keep it if there is room. */
static bool read_file(const struct thread *thread, int *kept, const char *name, char *text,
                      size_t size)
{
    SCOPED_CLOSE int once = -1;
    if (*kept < 0) {
        char path[PATH_SIZE];
        snprintf(path, sizeof path, "task/%d/%s", thread->tid, name);
        int descriptor = openat(thread->process->directory, path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            return false;
        *(descriptor < thread->kept_file_limit ? kept : &once) = descriptor;
    }
    ssize_t length = pread(MAX(*kept, once), text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool thread_read_counters(struct thread *thread, struct proc_schedstat *counters)
{
    char text[80];
    return read_file(thread, &thread->schedstat_file, "schedstat", text, sizeof text) &&
           proc_parse_schedstat(text, counters) && counters->arrivals;
}

bool thread_read_stat(struct thread *thread, struct proc_stat *stat)
{
    char text[1280];
    /* Most threads sleep on after their first look, and an open file holds a page of the kernel's.
     */
    SCOPED_CLOSE int once = -1;
    return read_file(thread, thread->stat.state ? &thread->stat_file : &once, "stat", text,
                     sizeof text) &&
           proc_parse_stat(text, stat);
}

/* The file has the call's number, its six arguments if it is one, and the two registers. */
bool thread_read_call(const struct thread *thread, struct thread_call *call)
{
    char text[256];
    SCOPED_CLOSE int once = -1;
    char *last = read_file(thread, &once, "syscall", text, sizeof text) ? strrchr(text, ' ') : NULL;
    const char *before = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
    if (!before)
        return false;
    char *rest = NULL;
    call->number = strtoll(text, &rest, 10);
    call->first_argument = strtoull(rest, NULL, 16);
    call->stack_pointer = strtoull(before, NULL, 16);
    call->pc = strtoull(last, NULL, 16);
    return call->pc;
}

bool thread_read_place(const struct thread *thread, uint64_t *stack_pointer, uint64_t *pc)
{
    struct thread_call call = {0};
    bool found = thread_read_call(thread, &call);
    *stack_pointer = call.stack_pointer;
    *pc = call.pc;
    return found;
}

bool thread_read_channel(const struct thread *thread, char *name, size_t size)
{
    SCOPED_CLOSE int once = -1;
    return read_file(thread, &once, "wchan", name, size);
}

bool thread_read_name(const struct thread *thread, struct buffer *name)
{
    char text[80];
    SCOPED_CLOSE int once = -1;
    if (!read_file(thread, &once, "comm", text, sizeof text))
        return false;
    text_add_valid(name, text, strlen(text) - text_ends_with(text, "\n"));
    return true;
}

bool thread_children(const struct thread *thread, pid_list *children)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "task/%d/children", thread->tid);
    return proc_read_pids(thread->process->directory, path, children);
}

static void destroy_thread(struct thread *thread)
{
    scope_close(&thread->schedstat_file);
    scope_close(&thread->stat_file);
    free(thread);
}

void threads_init(struct threads *threads, const struct process *process)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    *threads = (struct threads){.process = process,
                                .kept_file_limit = (int)MIN(limit.rlim_cur / 2, INT_MAX)};
}

void threads_deinit(struct threads *threads)
{
    VECTOR_EACH (thread, &threads->all)
        destroy_thread(*thread);
    VECTOR_DEINIT(&threads->all);
    VECTOR_DEINIT(&threads->watched);
    map_deinit(&threads->by_inner_tid);
}

struct thread *threads_find(const struct threads *threads, pid_t inner_tid)
{
    uint32_t place = map_get(&threads->by_inner_tid, (uint64_t)inner_tid);
    return place && !threads->all.items[place - 1]->gone ? threads->all.items[place - 1] : NULL;
}

static void account(struct threads *threads, struct thread *thread, struct proc_schedstat counters,
                    uint64_t now)
{
    /* A thread that calls exec takes the first thread's id, and brings its own counters. */
    if (counters.runtime < thread->counters.runtime || counters.queued < thread->counters.queued)
        thread->counters = counters;
    uint64_t runtime = counters.runtime - thread->counters.runtime;
    uint64_t queued = counters.queued - thread->counters.queued;
    threads->explained_time += runtime;
    if (thread->stat.state) {
        thread->new_runtime = runtime;
        thread->new_arrivals = counters.arrivals - thread->counters.arrivals;
        if (!thread->watched && runtime >= REAL_WORK)
            thread->patience = MIN(2 * (now - thread->last_moved), LONGEST_PATIENCE);
    }
    thread->counters = counters;

    /* A thread's whole past stands in for the first look. */
    double scale = thread->stat.state ? 1 : MIN(1, (double)MILLISECOND / (double)(runtime + 1));
    thread->recent_runtime = thread->recent_runtime * SHARE_MEMORY + (double)runtime * scale;
    thread->recent_queued = thread->recent_queued * SHARE_MEMORY + (double)queued * scale;
    thread->recent_arrivals = thread->recent_arrivals * SHARE_MEMORY + (double)thread->new_arrivals;
    thread->cpu_share =
        (thread->recent_runtime + 1) / (thread->recent_runtime + thread->recent_queued + 1);
}

/* Without counters, every thread counts as having moved at every look. */
static void examine(struct threads *threads, struct thread *thread, uint64_t now)
{
    struct proc_schedstat counters;
    bool counted = thread_read_counters(thread, &counters);
    thread->new_arrivals = thread->new_runtime = 0;
    thread->is_new = !thread->stat.state;
    thread->moved = !counted || memcmp(&counters, &thread->counters, sizeof counters) != 0;
    if (counted && thread->moved)
        account(threads, thread, counters, now);

    struct proc_stat before = thread->stat;
    thread->moved |= before.state == 'R';
    if (!thread->moved)
        return;
    errno = 0;
    bool is_read = thread_read_stat(thread, &thread->stat);
    if (!is_read && file_is_shortage(errno)) {
        thread->stat.state = before.state ? before.state : (char)'S';
    } else if (!is_read || strchr("ZX", thread->stat.state)) {
        thread->gone = true;
        threads->changes++;
    }
    if (thread->new_arrivals || thread->stat.state != before.state)
        threads->steady_since = now;
    if (before.state || thread->stat.state == 'R' || thread->tid == threads->process->pid)
        thread->last_moved = now;
    if (!thread->watched) {
        VECTOR_PUSH(&threads->watched, thread);
        threads->last_wake = now;
    }
    thread->watched = true;
}

static void add_thread(struct threads *threads, pid_t tid, uint64_t now)
{
    struct thread *thread = heap_allocate(1, sizeof *thread);
    *thread = (struct thread){.process = threads->process,
                              .tid = tid,
                              .inner_tid = tid,
                              .cpu_share = 1,
                              .last_moved = now - MIN(now, SHORTEST_PATIENCE),
                              .schedstat_file = -1,
                              .stat_file = -1,
                              .kept_file_limit = threads->kept_file_limit};
    char path[PATH_SIZE];
    int64_t inner_tid = 0;
    snprintf(path, sizeof path, "task/%d/status", tid);
    if (threads->process->has_own_pid_namespace &&
        proc_read_status(threads->process->directory, path, "NSpid", &inner_tid))
        thread->inner_tid = (pid_t)inner_tid;

    VECTOR_PUSH(&threads->all, thread);
    map_set(&threads->by_inner_tid, (uint64_t)thread->inner_tid, (uint32_t)threads->all.count);
    threads->changes++;
    examine(threads, thread, now);
}

void threads_relist(struct threads *threads, uint64_t now)
{
    SCOPED(map_deinit) struct map known = {0};
    VECTOR_EACH (thread, &threads->all)
        map_set(&known, (uint64_t)(*thread)->tid, 1);
    pid_list tids = {0};
    proc_list(threads->process->directory, "task", &tids);
    VECTOR_EACH (tid, &tids)
        if (!map_get(&known, (uint64_t)*tid))
            add_thread(threads, *tid, now);
    VECTOR_DEINIT(&tids);
}

/* The first thread lingers as a zombie while others live. It stays, so as not to be added again. */
static void free_gone_threads(struct threads *threads)
{
    size_t kept = 0;
    map_clear(&threads->by_inner_tid);
    VECTOR_EACH (thread, &threads->all) {
        if ((*thread)->gone && (*thread)->tid != threads->process->pid) {
            destroy_thread(*thread);
            continue;
        }
        threads->all.items[kept++] = *thread;
        map_set(&threads->by_inner_tid, (uint64_t)(*thread)->inner_tid, (uint32_t)kept);
    }
    threads->all.count = kept;
}

static void prune_watched(struct threads *threads, uint64_t now)
{
    size_t kept = 0;
    bool any_gone = false;
    VECTOR_EACH (item, &threads->watched) {
        struct thread *thread = *item;
        bool lately = now - thread->last_moved < MAX(thread->patience, SHORTEST_PATIENCE);
        thread->watched = !thread->gone && (lately || thread->stat.state == 'R');
        any_gone |= thread->gone;
        if (thread->watched)
            threads->watched.items[kept++] = thread;
        else
            scope_close(&thread->stat_file);
    }
    threads->watched.count = kept;
    if (any_gone)
        free_gone_threads(threads);
}

bool threads_look(struct threads *threads, uint64_t now)
{
    prune_watched(threads, now);

    /* The clock is read first, so the counters can only explain too much of it, never too little.
     */
    uint64_t earlier_time = threads->cpu_time;
    bool reads_clock = now >= threads->clock_due;
    bool has_clock = !reads_clock || process_cpu_time(threads->process, &threads->cpu_time);
    bool moved = !has_clock || threads->cpu_time != earlier_time;
    VECTOR_EACH (thread, &threads->watched) {
        examine(threads, *thread, now);
        moved |= (*thread)->moved;
    }
    if (!reads_clock)
        return moved;

    bool full = !has_clock || !threads->all.count || (moved && now >= threads->full_look_due);
    for (size_t i = 0; i < threads->all.count; i++) {
        if (!full && threads->explained_time >= threads->cpu_time)
            break;
        if (!threads->all.items[i]->watched && !threads->all.items[i]->gone)
            examine(threads, threads->all.items[i], now);
    }
    if (full || threads->explained_time < threads->cpu_time) {
        threads_relist(threads, now);
        /* What is still unexplained was used by threads that have ended. */
        threads->vanished_time +=
            threads->cpu_time - MIN(threads->explained_time, threads->cpu_time);
        if (threads->explained_time < threads->cpu_time ||
            threads->explained_time > threads->cpu_time + 10 * MILLISECOND)
            threads->explained_time = threads->cpu_time;
        threads->full_look_due = now + FULL_LOOK_INTERVAL;
    }
    size_t sleepers = threads->all.count - threads->watched.count;
    uint64_t delay = MIN(sleepers * CLOCK_DELAY_PER_SLEEPER, LONGEST_CLOCK_DELAY);
    if (sleepers >= MANY_SLEEPERS)
        threads->clock_due = now + MIN((now - threads->last_wake) / CLOCK_DELAY_DIVISOR, delay);
    return moved;
}
