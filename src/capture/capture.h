/* What every engine fills in: one thread's frames at one moment, and what it was doing. */
#pragma once

#include "runtime/native/native_stack.h"
#include "runtime/python/thread_states.h"
#include "target/threads.h"

enum {
    CAPTURE_DEPTH_LIMIT = 16384 /* Frames. A deeper stack keeps its leaf end, and is marked. */
};

enum activity {
    ACTIVITY_WAITING,
    ACTIVITY_QUEUED, /* Able to run, but not on a CPU. */
    ACTIVITY_RUNNING,
};

enum capture_result {
    CAPTURE_PENDING,  /* No engine has dealt with it yet. */
    CAPTURE_EXACT,    /* The thread stood still throughout. */
    CAPTURE_CHECKED,  /* It may have run, and the frames bear each other out. */
    CAPTURE_UNWANTED, /* It was not running, so it was not copied. */
    CAPTURE_AT_EVENT, /* A single sample, which an event has given, and which is named already. */
    CAPTURE_TORN,
    CAPTURE_STALE, /* Its thread states must be read again. */
};

/* One for each thread, kept between samples. All zeroes is a valid start. */
struct capture {
    /* Set by the caller. */
    struct thread *thread;
    const struct python_runtime *runtime;
    VECTOR(struct python_thread_state) states;
    bool wants_waiting;
    bool is_strict; /* `read` is only filling in for a missed copy, and must rather give up. */
    bool is_judged; /* Its activity is settled, since a timer has its time on a CPU. */
    struct buffer *kernel_stack; /* If set, a sleeper's goes here, as /proc lists it. */
    struct native_copy *native;  /* If set, an engine that can take the copy does. */
    uint64_t stack_top;          /* Where its native stack ends, if that is known. */

    /*
     * Optional, for reading more than frames. It is called after each copy, before the check that
     * the thread stood still, on any of our threads but never on two at once.
     */
    void (*after_copy)(struct capture *capture);
    void *context;

    /* The outcome. */
    enum capture_result result;
    enum activity activity;
    struct python_stack stack;

    /* The engines' own. */
    struct snapshot_plan plan;
    double running_credit;
    int unrest;
    uint64_t runtime_when_posted;
};

void capture_deinit(struct capture *capture);

/* Copies the thread's pages into `snapshot` and walks them into `stack`, which grows as needed.
 * `moving` is the walker's. */
enum python_walk_result capture_walk(struct capture *capture, struct snapshot *snapshot,
                                     bool moving, struct python_stack *stack);

/* Warms our caches for a walk. `has_last_copy` says that the snapshot is of this thread. */
void capture_rehearse(struct capture *capture, struct snapshot *snapshot, bool has_last_copy);

void capture_call_hook(struct capture *capture);

/* Sets the activity from the thread's last look, and returns whether a copy is wanted. */
bool capture_judge(struct capture *capture);

/*
 * For a thread that was able to run, where nothing tells whether it had a CPU: says so for the same
 * part of such samples as it has had one lately.
 */
enum activity capture_apportion(struct capture *capture);
