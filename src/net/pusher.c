#include "net/pusher.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "net/push_verdict.h"

#define FIRST_BACK_OFF (500 * MILLISECOND)
#define LAST_BACK_OFF (30 * SECOND)
#define FIRST_SILENCE (60 * SECOND)
#define LAST_SILENCE (3600 * SECOND)
#define MOST_FAULTS 4

/* A warning that goes on being true is repeated, at ever longer intervals. */
struct complaint {
    uint64_t last, silence;
};

struct pusher {
    struct loop *loop;
    struct push_options *options;
    struct subscriber subscriber;
    struct http_client *client;
    struct push_figures figures;
    struct buffer credential; /* As it was last sent. */

    struct event *timer; /* Pending while we wait to try again. */
    uint64_t back_off;
    uint64_t not_before; /* By the server's wish. */
    bool is_flushing;

    struct complaint of_delay, of_rejection, of_loss, of_secret;
    bool owes_good_news, has_told_of_labels;
};

static bool is_due(struct complaint *complaint)
{
    uint64_t now = clock_now(), passed = now - complaint->last;
    if (complaint->last && passed < complaint->silence)
        return false;
    bool is_new = !complaint->last || passed > 2 * complaint->silence;
    complaint->silence = is_new ? FIRST_SILENCE : MIN(2 * complaint->silence, LAST_SILENCE);
    complaint->last = now;
    return true;
}

static void add_authorization(struct pusher *pusher, struct buffer *headers)
{
    struct push_options *options = pusher->options;
    struct error error;
    if (!secret_refresh(&options->secret, &error) && is_due(&pusher->of_secret))
        options->say("warning: %s; using what it held before", error.message);
    if (!options->secret.value.length)
        return;
    buffer_truncate(&pusher->credential, 0);
    if (options->user) {
        SCOPED_FREE char *pair = heap_format("%s:%s", options->user, options->secret.value.data);
        secret_add_base64(&pusher->credential, pair, strlen(pair));
    } else {
        buffer_add_string(&pusher->credential, options->secret.value.data);
    }
    buffer_format(headers, "Authorization: %s %s\r\n", options->user ? "Basic" : "Bearer",
                  pusher->credential.data);
}

static void end_flush(struct pusher *pusher)
{
    if (pusher->is_flushing)
        loop_release(pusher->loop);
    pusher->is_flushing = false;
}

static void send_next(struct pusher *pusher)
{
    const struct push_options *options = pusher->options;
    struct push_queue *queue = &pusher->figures.queue;
    push_queue_expire(queue, clock_now());
    if (!queue->first)
        end_flush(pusher);
    if (!queue->first || queue->is_sending || evtimer_pending(pusher->timer, NULL))
        return;
    SCOPED(buffer_deinit) struct buffer headers = {0};
    buffer_add_string(&headers, options->api->headers);
    if (options->tenant)
        buffer_format(&headers, "X-Scope-OrgID: %s\r\n", options->tenant);
    add_authorization(pusher, &headers);
    queue->is_sending = true;
    http_client_post(pusher->client, options->path, headers.data, queue->first->body,
                     queue->first->length);
}

static void on_timer(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    send_next(context);
}

/* Agents that lost their server together must not come back together. */
static void back_off(struct pusher *pusher, uint64_t asked)
{
    uint64_t chance = 0;
    evutil_secure_rng_get_bytes(&chance, sizeof chance);
    pusher->back_off = MIN(MAX(2 * pusher->back_off, FIRST_BACK_OFF), LAST_BACK_OFF);
    pusher->not_before = clock_now() + asked;
    uint64_t half = pusher->back_off / 2;
    loop_set_timer(pusher->timer, MAX(asked, half) + chance % half);
}

static void complain(struct pusher *pusher, const struct http_response *response, bool is_dropped)
{
    const struct push_options *options = pusher->options;
    if (!is_due(is_dropped ? &pusher->of_rejection : &pusher->of_delay))
        return;
    struct error error;
    const char *secrets[] = {buffer_string(&options->secret.value),
                             buffer_string(&pusher->credential)};
    push_explain(response, secrets, &error);
    options->say(is_dropped ? "warning: %s refused a profile, which is dropped: %s"
                            : "warning: cannot push to %s for now: %s",
                 options->url.authority, error.message);
    pusher->owes_good_news = true;
}

static void on_response(void *context, const struct http_response *response)
{
    struct pusher *pusher = context;
    struct push_figures *figures = &pusher->figures;
    struct push_queue *queue = &figures->queue;
    enum push_verdict verdict = push_verdict_of(response);
    /* One profile that the server cannot digest must not hold up the others. */
    if (verdict == PUSH_FAULTED && ++queue->first->faults == MOST_FAULTS)
        verdict = PUSH_REJECTED;
    if (verdict != PUSH_ACCEPTED) {
        figures->failures++;
        complain(pusher, response, verdict == PUSH_REJECTED);
    }
    if (verdict == PUSH_ACCEPTED) {
        figures->sent++;
        figures->sent_bytes += queue->first->length;
        figures->last_success = clock_wall();
        pusher->back_off = 0;
        push_queue_pop(queue);
        if (pusher->owes_good_news)
            pusher->options->say("%s is taking profiles", pusher->options->url.authority);
        pusher->owes_good_news = false;
    } else if (verdict == PUSH_REJECTED) {
        push_queue_drop(queue, DROP_REJECTED);
    } else {
        queue->is_sending = false;
        back_off(pusher, push_retry_after(response));
        /* The end is not kept waiting for a server that is not there. */
        if (!response->status)
            end_flush(pusher);
    }
    send_next(pusher);
}

/* Queues as many of the part's samples as fit in one request, and returns how many. */
static size_t enqueue_part(struct pusher *pusher, const struct pprof_part *part, const char *name)
{
    SCOPED(label_list_deinit) struct label_list labels = {0};
    tables_list_labels(&part->aggregate->tables, part->samples->labels, &labels);
    struct push_profile profile = {name, &part->aggregate->tables, &labels};
    FILE *stream = heap_open_stream(&profile.pprof, &profile.length);
    size_t taken = pprof_write_part(part, stream);
    fclose(stream);

    SCOPED_FREE char *body = NULL;
    size_t length = 0;
    stream = heap_open_stream(&body, &length);
    pusher->options->api->write_body(&profile, stream);
    fclose(stream);
    free(profile.pprof);
    push_queue_add(&pusher->figures.queue, body, length, clock_now());
    return taken;
}

static void enqueue_view(struct pusher *pusher, struct aggregate *aggregate, struct view view,
                         const char *name)
{
    SCOPED(series_list_deinit) struct series_list list = {0};
    series_list_init(&list, aggregate, view, pusher->options->rules);
    if (list.crowded_out && !pusher->has_told_of_labels) {
        pusher->options->say("warning: a profile can have %d labels, so \"%s\" and any after it "
                             "are left out; choose with --drop-label",
                             SERIES_LABEL_LIMIT, list.crowded_out);
        pusher->has_told_of_labels = true;
    }
    const struct pprof_sample *samples = list.samples.items;
    for (size_t start = 0, end = 0; start < list.samples.count;) {
        while (end < list.samples.count && samples[end].labels == samples[start].labels)
            end++;
        /* A server takes two profiles of one series and one millisecond for copies. */
        struct pprof_part part = {aggregate, view, .limits = &series_limits};
        for (; start < end; part.delay += MILLISECOND) {
            part.samples = samples + start;
            part.count = end - start;
            start += enqueue_part(pusher, &part, name);
        }
    }
}

static uint64_t lost_waiting(const struct push_queue *queue)
{
    return queue->dropped[DROP_QUEUE_FULL] + queue->dropped[DROP_TOO_OLD];
}

static void receive(void *context, struct recording *recording)
{
    struct pusher *pusher = context;
    struct push_queue *queue = &pusher->figures.queue;
    uint64_t lost = lost_waiting(queue);
    queue->dropped[DROP_QUEUE_FULL] += atomic_exchange(&pusher->subscriber.missed, 0);
    enqueue_view(pusher, &recording->aggregate, VIEW_CPU, "process_cpu");
    if (!recording->aggregate.summary.omits_waiting)
        enqueue_view(pusher, &recording->aggregate, VIEW_WALL, "wall");
    send_next(pusher);
    if (lost_waiting(queue) > lost && is_due(&pusher->of_loss))
        pusher->options->say("warning: the oldest profiles that wait for %s are being dropped, "
                             "%" PRIu64 " so far; --push-queue and --push-max-age keep more",
                             pusher->options->url.authority, lost_waiting(queue));
}

struct pusher *pusher_create(struct loop *loop, struct push_options *options)
{
    struct pusher *pusher = heap_allocate(1, sizeof *pusher);
    *pusher = (struct pusher){loop, options, {receive, pusher}};
    pusher->figures.queue = (struct push_queue){options->queue_size, options->max_age};
    pusher->client = http_client_create(loop_base(loop), &options->url, options->tls,
                                        options->timeout, on_response, pusher);
    pusher->timer = evtimer_new(loop_base(loop), on_timer, pusher);
    loop_subscribe(loop, &pusher->subscriber, options->interval, true);
    return pusher;
}

void pusher_destroy(struct pusher *pusher)
{
    if (!pusher)
        return;
    loop_unsubscribe(&pusher->subscriber);
    pusher_give_up(pusher);
    http_client_destroy(pusher->client);
    event_free(pusher->timer);
    buffer_deinit(&pusher->credential);
    free(pusher);
}

void pusher_flush(struct pusher *pusher)
{
    pusher->is_flushing = true;
    loop_hold(pusher->loop);
    pusher->back_off = 0;
    if (clock_now() >= pusher->not_before)
        evtimer_del(pusher->timer);
    send_next(pusher);
}

void pusher_give_up(struct pusher *pusher)
{
    while (pusher->figures.queue.first)
        push_queue_drop(&pusher->figures.queue, DROP_AT_EXIT);
}

const struct push_figures *pusher_figures(struct pusher *pusher)
{
    return &pusher->figures;
}
