/*
 * What a profile says, in the words of a `struct tables`: samples, counters and events.
 *
 * A profile is a stream of these into a `struct sink`, from the recorder or from a file, so its
 * consumer decides what to keep. Times are nanoseconds since the recording began. The samples of
 * one thread come in order of time; those of different threads need not.
 */
#pragma once

#include "profile/tables.h"

/* What a sample's weight measures. The values are stored in recordings. */
enum metric {
    METRIC_TIME = 0,   /* Nanoseconds of a thread's or a task's life. */
    METRIC_EVENT = 1,  /* Occurrences of the event that the label `event` names. */
    METRIC_GROWTH = 2, /* Bytes of resident memory gained. */
    /* Sums of allocations, in bytes. `time` is when they were made. */
    METRIC_ALLOCATED = 3,
    METRIC_FREED = 4,     /* At `time + duration`. */
    METRIC_TEMPORARY = 5, /* The part of METRIC_ALLOCATED that was freed almost at once. */
    METRIC_UNTOUCHED = 6, /* The part of it that never became resident. */
    METRIC_UNTOUCHED_FREED = 7,
};

/* The values are stored in recordings. */
enum sample_flag {
    SAMPLE_RUNNING = 1 << 0, /* On a CPU. */
    SAMPLE_GIL = 1 << 1,     /* Holding the GIL; without one, attached to the interpreter. */
    SAMPLE_QUEUED = 1 << 2,  /* Able to run, but waiting for a CPU. */
    SAMPLE_TASK = 1 << 3,    /* A suspended asyncio task, not a thread. */
    /* One amount, with no time for each observation: from another tool's file, or a digest. */
    SAMPLE_SUMMED = 1 << 8,

    /* Of allocations. */
    SAMPLE_BRIEF = 1 << 4,     /* Freed within the same step of time, so never counted as alive. */
    SAMPLE_AT_END = 1 << 5,    /* Not freed, but gone with the process at `time`. */
    SAMPLE_ESTIMATED = 1 << 6, /* Scaled up from samples. */
    SAMPLE_UNCOUNTED = 1 << 7, /* Parts of allocations: read `count` as 0. */
    SAMPLE_EARLIER = 1 << 15,  /* Made before time 0, in a recording that was cut. */
};

/* Six bits of an allocation's flags hold the length of its size in bits. */
enum {
    SAMPLE_SIZE_SHIFT = 9,
    SAMPLE_SIZE_CLASSES = 64,
};

/* `count` consecutive observations of one thread that were all alike. */
struct sample {
    uint64_t time;     /* Of the first. */
    uint64_t duration; /* From the first to the last; 0 for a single one. */
    uint64_t count;
    uint64_t weight; /* Of them all. For time: `count` sampling intervals. */
    labels_id labels;
    stack_id stack;
    uint32_t metric; /* enum metric. Pass over samples of a metric that you do not know. */
    uint32_t flags;  /* enum sample_flag */
};

struct counter {
    uint64_t time;
    int64_t value;
    labels_id labels; /* Whose it is. */
    string_id name;
};

struct event {
    uint64_t time;
    labels_id labels;     /* Whose it is. */
    labels_id attributes; /* What happened, as keys and values. */
    string_id kind;
};

/* Any callback may be NULL. Ids refer to the tables that the producer was given. */
struct sink {
    void *context;
    void (*sample)(void *context, const struct sample *sample);
    void (*counter)(void *context, const struct counter *counter);
    void (*event)(void *context, const struct event *event);
};

/*
 * Labels. A recording has `host` and the user's; a process adds its identity, `pid` and
 * `process`; a thread adds the rest.
 */
#define LABEL_HOST "host"
#define LABEL_RECORDING "recording" /* In a merge: the file that a record came from. */
#define LABEL_PID "pid"
#define LABEL_PROCESS "process"     /* The command line. */
#define LABEL_TID "tid"             /* The kernel's id for the thread. */
#define LABEL_THREAD_ID "thread_id" /* threading.get_ident() */
#define LABEL_THREAD "thread"       /* Its name, if it has one. */
#define LABEL_WAIT "wait"           /* Of one sample: why its thread was not running, if known. */
#define LABEL_EVENT "event"         /* Of an event sample: what it counts. */
#define LABEL_ALLOCATOR "allocator" /* Of allocations: malloc, mmap and so on. */
#define LABEL_OPERATOR "operator"   /* Of a Flink thread: its chain of operators. */
#define LABEL_SUBTASK "subtask"     /* And which of that chain's subtasks, from 1. */
#define LABEL_TASK                                                                                 \
    "asyncio_task" /* Of an asyncio task: a small number, which passes on when it ends. */

/* Values of `wait` for a Flink subtask. */
#define WAIT_BACK_PRESSURE "back-pressure"
#define WAIT_NO_INPUT "no input"

/* Counters. Each value of a `lost.` counter adds to the earlier ones; the others replace them. */
#define COUNTER_LOST_PREFIX "lost." /* And the reason: samples that were due but not kept. */
#define COUNTER_CPU "cpu_ns"        /* A process's CPU time since we began to follow it. */
#define COUNTER_HEAP "heap_bytes"   /* A process's live allocations. */
#define COUNTER_ALIVE "alive" /* 1: the recorder has got this far, with nothing else to say. */
#define COUNTER_RSS "rss_bytes"
#define COUNTER_SHARE "share_bytes" /* What a process has added to the job's memory. */
#define COUNTER_MEMORY_LIMIT "memory.limit_bytes" /* 0 once there is none any more. */
#define COUNTER_MEMORY_PRESSURE "memory.pressure_percent"
#define COUNTER_PEAK_RSS "peak_rss_bytes" /* A process's highest resident size. */

/*
 * Events, with their attributes. Every segment of a recording repeats `start`, and `process` for
 * the processes still alive, at their first times.
 */

/* unix_ns; rate (per second); engine; sidelight (its version); waiting (1 if threads that were not
 * running were sampled too, else 0); title; unasked_native (1, if so). It has the recording's
 * labels. */
#define EVENT_START "start"
/* ppid; runtime ("python 3.12.3"), if known. It comes again on exec and once the runtime is known.
 */
#define EVENT_PROCESS "process"
#define EVENT_PROCESS_END "process_end"
/* mean_bytes (between samples; 0 if all are recorded). A process's allocations are followed. */
#define EVENT_ALLOCATIONS "allocations"
/* name. It lasts until the next, and a segment repeats the one that it begins in. */
#define EVENT_PHASE "phase"
/* kind (exited, signaled, oom_killed, running); exit_code or signal, if known. Without one, the
 * recording was cut short. growing (1) is on the one that a reader supplies while the writer lives.
 */
#define EVENT_OUTCOME "outcome"
#define OUTCOME_OOM_KILLED "oom_killed"
#define OUTCOME_UNKNOWN "unknown" /* The kind for another tool's file. */
/* kind; text: one sentence on what the recording lacks or what the reader should know. */
#define EVENT_NOTE "note"
#define NOTE_COMPACTED "compacted" /* The kind for a digest. It may have folded (1) too. */
#define NOTE_UNREADABLE                                                                            \
    "unreadable" /* The kind for a file that a merge left out. It has no labels. */
#define NOTE_UNANSWERED "unanswered" /* Likewise, for nodes or pods that were asked in vain. */
/* file (as frames have it); line; text: that line and those after it, with newlines between them.
 * Its time is 0. */
#define EVENT_SOURCE "source"
/* The attributes of these two are in analysis/oom_case.h. */
#define EVENT_OOM_KILL "oom_kill"
#define EVENT_MEMORY_LOW "memory_low" /* Each replaces the one before. */
/* quota_ns; period_ns; and so far, periods, throttled_periods and throttled_ns. */
#define EVENT_THROTTLING "cpu_throttling"
