/*
 * Which threads have events, and what is to be copied of each.
 *
 * A thread gets its timer at the first tick that finds it able to run, and a second one that fires
 * once: at once if it is on a CPU, for that tick's sample. So threads that sleep cost nothing, and
 * those that live for less than a period get their share, which an inherited timer would never give
 * them.
 */
#pragma once

#include "recorder/engines.h"
#include "recorder/subject.h"

enum {
    EVENT_TIME = UINT8_MAX /* Other events go by their index. */
};

struct armed_thread {
    struct subject *subject;
    struct subject_thread *thread;
    struct post *post; /* NULL while it has no event. */
    struct raw_order order;
    struct python_thread_state states[RAW_STATE_LIMIT]; /* Those of the order. */
    VECTOR(struct armed_event) events;
    bool has_others;

    double worth, credit; /* Of a sample of its timer's, in intervals. */
    uint64_t unsampled_runtime, retry_time;
    uint32_t failures; /* Copies in a row that did not give its Python frames. */
    bool is_too_deep;
    size_t index;
};

struct arming {
    const struct engines *engines;
    uint64_t interval; /* 0 for single samples. */
    VECTOR(struct armed_thread *) all;
    uint64_t editions, orders_sent, random, sweep_due;
    uint64_t last_armed;  /* When a thread last needed a timer. */
    const char *obstacle; /* Why some thread has no events: words that follow "because". */
};

void arming_deinit(struct arming *arming);

/*
 * For each thread that is due. Keeps its order true and opens the events other than time. Returns
 * whether its time on a CPU can be left to a timer.
 */
bool arming_tend(struct arming *arming, struct subject *subject, struct subject_thread *thread,
                 uint64_t now);

/* After that, with whether this tick finds it on a CPU. Fails if it needs a timer and gets none. */
bool arming_keep_timer(struct arming *arming, struct subject_thread *thread, bool is_running,
                       uint64_t now);

bool arming_has_timer(const struct arming *arming, const struct subject_thread *thread);

/* Before the thread is freed. */
void arming_release(struct arming *arming, struct subject_thread *thread);

/* Closes its timers that were to fire once, or all of them. */
void arming_close_timers(struct armed_thread *armed, bool only_spent);

/* Passes on a change to `order`. With `forgets_code`, all texts will be copied again. */
void arming_send_order(struct arming *arming, struct armed_thread *armed, bool forgets_code);
