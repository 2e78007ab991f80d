/*
 * Which threads of a process have run, at a cost that follows those that do.
 *
 * Threads that ran lately are watched: each look reads their scheduler counters. The process's CPU
 * clock is the exact sum of all its threads' counters, so whatever it shows beyond the counters
 * that we know was used by a thread that is not watched, and only then are the others read.
 */
#pragma once

#include "base/map.h"
#include "target/process.h"

struct thread {
    const struct process *process;
    pid_t tid;
    pid_t inner_tid; /* What it is called in its own PID namespace. */
    void *user;      /* For whoever owns the set. */

    /* As of the last look. The counters were read before `stat`. */
    struct proc_schedstat counters;
    struct proc_stat stat;
    bool moved;            /* It may have run since the look before. */
    uint64_t new_arrivals; /* How often it was put on a CPU since then. */
    uint64_t new_runtime;  /* And for how long. */
    bool is_new;           /* That was its first. */
    double cpu_share;      /* Of the time that it could run lately, the part when it did. */

    bool watched, gone;
    uint64_t last_moved, patience;
    double recent_runtime, recent_queued, recent_arrivals; /* Fading sums. */
    uint64_t dozed_at, polled_arrivals;                    /* For the owner. */
    int schedstat_file, stat_file, kept_file_limit;
};

typedef VECTOR(struct thread *) thread_list;

struct threads {
    const struct process *process;
    thread_list all;
    thread_list watched;     /* Every thread that has moved, can run or is gone is among these. */
    struct map by_inner_tid; /* To an index in `all`, plus 1. */
    uint64_t changes;        /* Rises when `all` gains or loses a thread. */
    uint64_t cpu_time;       /* The process's clock at the last look. */
    uint64_t vanished_time;  /* Used by threads that ended unseen. The owner may clear it. */
    uint64_t steady_since;   /* No thread has been seen to change state or CPU since then. */

    uint64_t explained_time; /* Of `cpu_time`: at most what known and dead threads have used. */
    uint64_t full_look_due, clock_due, last_wake;
    int kept_file_limit; /* Descriptors from this one on are closed after each use. */
};

void threads_init(struct threads *threads, const struct process *process);
void threads_deinit(struct threads *threads);

/*
 * Brings `watched` up to date. A thread that has ended is marked `gone`, and freed at the next
 * look. Returns whether anything has moved.
 */
bool threads_look(struct threads *threads, uint64_t now);

/* Adds new threads at once, rather than when the clock betrays them. */
void threads_relist(struct threads *threads, uint64_t now);

struct thread *threads_find(const struct threads *threads, pid_t inner_tid);

/*
 * Fresh readings, which change nothing above. Any one of our threads at a time may ask. The
 * counters fail where the kernel does not keep them.
 */
bool thread_read_counters(struct thread *thread, struct proc_schedstat *counters);
bool thread_read_stat(struct thread *thread, struct proc_stat *stat);

struct thread_call {
    int64_t number; /* -1 outside a system call, as in a page fault. */
    uint64_t first_argument, stack_pointer, pc;
};

/* The kernel's function in which it sleeps, or "0". */
bool thread_read_channel(const struct thread *thread, char *name, size_t size);

/* How and where a sleeping thread entered the kernel. These fail for one that can run. */
bool thread_read_call(const struct thread *thread, struct thread_call *call);
bool thread_read_place(const struct thread *thread, uint64_t *stack_pointer, uint64_t *pc);

/* Appends the kernel's name for it. */
bool thread_read_name(const struct thread *thread, struct buffer *name);

/* Appends the processes that the thread started. Fails where the kernel does not list them. */
bool thread_children(const struct thread *thread, pid_list *children);
