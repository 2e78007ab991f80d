#include "net/loop.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

enum {
    MOST_WAITING = 8
};

struct delivery {
    struct subscriber *subscriber;
    struct recording *recording;
};

struct loop {
    struct windows *windows;
    struct event_base *base;
    int bell;
    struct event *ringing;
    pthread_t thread;
    bool is_running;

    void (*finish)(void *context);
    void *context;
    size_t holds;
    bool is_finishing;

    pthread_mutex_t guard; /* For what follows, and each subscriber's `waiting`. */
    VECTOR(struct delivery) inbox;
    bool must_finish;
    uint64_t patience;
};

static struct timeval as_timeval(uint64_t time)
{
    return (struct timeval){(time_t)(time / SECOND), (suseconds_t)(time % SECOND / MICROSECOND)};
}

void loop_set_timer(struct event *timer, uint64_t delay)
{
    struct timeval time = as_timeval(delay);
    event_base_update_cache_time(event_get_base(timer));
    evtimer_add(timer, &time);
}

/* On the recorder's thread. */
static void deliver(void *context, struct recording *recording)
{
    struct subscriber *subscriber = context;
    struct loop *loop = subscriber->loop;
    pthread_mutex_lock(&loop->guard);
    bool has_room = subscriber->waiting < MOST_WAITING;
    if (has_room) {
        subscriber->waiting++;
        VECTOR_PUSH(&loop->inbox, (struct delivery){subscriber, recording});
    }
    pthread_mutex_unlock(&loop->guard);
    if (!has_room) {
        subscriber->missed++;
        window_recording_destroy(recording);
    }
    eventfd_write(loop->bell, 1);
}

/* The oldest for `subscriber`, or for anyone if that is NULL. */
static bool take(struct loop *loop, const struct subscriber *subscriber, struct delivery *taken)
{
    pthread_mutex_lock(&loop->guard);
    struct delivery *items = loop->inbox.items;
    size_t index = 0;
    while (subscriber && index < loop->inbox.count && items[index].subscriber != subscriber)
        index++;
    bool is_found = index < loop->inbox.count;
    if (is_found) {
        *taken = items[index];
        taken->subscriber->waiting--;
        memmove(items + index, items + index + 1, (--loop->inbox.count - index) * sizeof *items);
    }
    pthread_mutex_unlock(&loop->guard);
    return is_found;
}

static void answer_bell(evutil_socket_t bell, short what, void *context)
{
    (void)what;
    struct loop *loop = context;
    eventfd_t rings;
    eventfd_read(bell, &rings);
    pthread_mutex_lock(&loop->guard);
    bool must_finish = loop->must_finish;
    struct timeval patience = as_timeval(loop->patience);
    pthread_mutex_unlock(&loop->guard);

    for (struct delivery next; take(loop, NULL, &next);) {
        next.subscriber->receive(next.subscriber->context, next.recording);
        window_recording_destroy(next.recording);
    }
    if (must_finish && !loop->is_finishing) {
        loop->is_finishing = true;
        event_base_update_cache_time(loop->base);
        event_base_loopexit(loop->base, &patience);
        loop_hold(loop);
        loop->finish(loop->context);
        loop_release(loop);
    }
}

/* Each failure that matters reaches us by another way, and only cli/ prints. */
static void ignore_message(int severity, const char *message)
{
    (void)severity, (void)message;
}

struct loop *loop_create(struct windows *windows, struct error *error)
{
    event_set_log_callback(ignore_message);
    struct loop *loop = heap_allocate(1, sizeof *loop);
    *loop = (struct loop){.windows = windows, .guard = PTHREAD_MUTEX_INITIALIZER};
    loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->bell < 0 || !(loop->base = event_base_new())) {
        error_set_errno(error, errno, "cannot prepare to use the network");
        loop_destroy(loop);
        return NULL;
    }
    loop->ringing = event_new(loop->base, loop->bell, EV_READ | EV_PERSIST, answer_bell, loop);
    event_add(loop->ringing, NULL);
    return loop;
}

void loop_destroy(struct loop *loop)
{
    if (!loop)
        return;
    if (loop->ringing)
        event_free(loop->ringing);
    if (loop->base)
        event_base_free(loop->base);
    scope_close(&loop->bell);
    VECTOR_DEINIT(&loop->inbox);
    free(loop);
}

struct event_base *loop_base(const struct loop *loop)
{
    return loop->base;
}

struct windows *loop_windows(const struct loop *loop)
{
    return loop->windows;
}

static void *run(void *context)
{
    pthread_setname_np(pthread_self(), "sidelight-net");
    event_base_dispatch(loop_base(context));
    return NULL;
}

bool loop_start(struct loop *loop, void (*finish)(void *context), void *context,
                struct error *error)
{
    loop->finish = finish;
    loop->context = context;
    /* The thread takes no signal, so a write to a closed socket only fails. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&loop->thread, NULL, run, loop);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    loop->is_running = !failure;
    return !failure || error_set_errno(error, failure, "cannot start a thread for the network");
}

void loop_finish(struct loop *loop, uint64_t patience)
{
    if (!loop || !loop->is_running)
        return;
    pthread_mutex_lock(&loop->guard);
    loop->must_finish = true;
    loop->patience = patience;
    pthread_mutex_unlock(&loop->guard);
    eventfd_write(loop->bell, 1);
    pthread_join(loop->thread, NULL);
    loop->is_running = false;
}

void loop_hold(struct loop *loop)
{
    loop->holds++;
}

void loop_release(struct loop *loop)
{
    if (--loop->holds == 0 && loop->is_finishing)
        event_base_loopbreak(loop->base);
}

bool loop_subscribe(struct loop *loop, struct subscriber *subscriber, uint64_t duration,
                    bool repeats)
{
    subscriber->loop = loop;
    subscriber->window = windows_open(
        loop->windows, (struct window_request){duration, repeats, deliver, subscriber});
    return subscriber->window != 0;
}

void loop_unsubscribe(struct subscriber *subscriber)
{
    if (!subscriber->window)
        return;
    windows_cancel(subscriber->loop->windows, subscriber->window);
    subscriber->window = 0;
    for (struct delivery next; take(subscriber->loop, subscriber, &next);)
        window_recording_destroy(next.recording);
}
