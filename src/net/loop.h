/*
 * The network's thread. All else in this folder runs on it, or before it has started. The recorder
 * only leaves closed windows in its inbox, so no server or client can hold up sampling.
 */
#pragma once

#include <event2/event.h>

#include "recorder/windows.h"

/* Whoever waits for a window. Set the first two members; zero the rest. */
struct subscriber {
    /* On the loop's thread. The recording is destroyed afterwards. */
    void (*receive)(void *context, struct recording *recording);
    void *context;

    struct loop *loop;
    uint64_t window;
    size_t waiting;          /* Its windows in the inbox. */
    _Atomic uint64_t missed; /* Those thrown away, since too many were. */
};

struct loop *loop_create(struct windows *windows, struct error *error);
void loop_destroy(struct loop *loop);

struct event_base *loop_base(const struct loop *loop);
struct windows *loop_windows(const struct loop *loop);

/* `finish` is called on the thread after loop_finish, once the inbox is empty. */
MUST_CHECK bool loop_start(struct loop *loop, void (*finish)(void *context), void *context,
                           struct error *error);

/* From outside: waits until all that holds the loop has let go, or for `patience`. */
void loop_finish(struct loop *loop, uint64_t patience);

/* Work that is worth waiting for at the end. */
void loop_hold(struct loop *loop);
void loop_release(struct loop *loop);

/* False if no more windows can be opened. */
bool loop_subscribe(struct loop *loop, struct subscriber *subscriber, uint64_t duration,
                    bool repeats);

/* Nothing is received after this. It need not be subscribed. */
void loop_unsubscribe(struct subscriber *subscriber);

/* Sets a timer of libevent's, or moves it. */
void loop_set_timer(struct event *timer, uint64_t delay);
