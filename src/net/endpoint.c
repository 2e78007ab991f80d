#include "net/endpoint.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <openssl/evp.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "net/metrics.h"

#define CPU_PATH "/debug/pprof/profile"
#define WALL_PATH "/debug/pprof/wall"
#define SCRAPE_LIMIT 16
#define DEFAULT_SECONDS 30
#define MOST_SECONDS 300
#define LONGEST_PAUSE (30 * SECOND) /* Between ticks, in a healthy agent. */

struct endpoint {
    struct loop *loop;
    struct endpoint_options *options;
    struct pusher *pusher;
    struct http_server *server;
    uint64_t start;
    size_t scrapes;
    bool lacks_token_file;
};

struct scrape {
    struct endpoint *endpoint;
    struct http_request *request;
    struct subscriber subscriber;
    struct view view;
    int64_t seconds;
    bool has_all_labels;
};

static void end_scrape(void *context)
{
    struct scrape *scrape = context;
    loop_unsubscribe(&scrape->subscriber);
    scrape->endpoint->scrapes--;
    free(scrape);
}

/* One answer cannot be split, so only the limits on a stack apply. */
static void answer_scrape(void *context, struct recording *recording)
{
    struct scrape *scrape = context;
    struct series_rules rules = *scrape->endpoint->options->rules;
    rules.keeps_all = scrape->has_all_labels;
    SCOPED(series_list_deinit) struct series_list list = {0};
    series_list_init(&list, &recording->aggregate, scrape->view, &rules);
    struct pprof_limits limits = series_limits;
    limits.samples = limits.bytes = SIZE_MAX / 2;
    struct pprof_part part = {&recording->aggregate, scrape->view,       list.samples.items,
                              list.samples.count,    .has_labels = true, .limits = &limits};
    SCOPED_FREE char *body = NULL;
    size_t length = 0;
    FILE *stream = heap_open_stream(&body, &length);
    pprof_write_part(&part, stream);
    fclose(stream);
    http_answer(scrape->request, 200, "application/octet-stream", body, length);
    end_scrape(scrape);
}

static bool read_query(struct scrape *scrape, const char *query, struct error *error)
{
    SCOPED(evhttp_clear_headers) struct evkeyvalq pairs = {0};
    if (evhttp_parse_query_str(query, &pairs) != 0)
        return error_set(error, "the query is malformed; write ?seconds=N");
    for (const struct evkeyval *pair = pairs.tqh_first; pair; pair = pair->next.tqe_next) {
        if (strcmp(pair->key, "seconds") == 0) {
            if (!text_to_integer(pair->value, &scrape->seconds) || scrape->seconds < 1 ||
                scrape->seconds > MOST_SECONDS)
                return error_set(error, "seconds must be a whole number from 1 to %d",
                                 MOST_SECONDS);
        } else if (strcmp(pair->key, "labels") == 0 && strcmp(pair->value, "all") == 0) {
            scrape->has_all_labels = true;
        } else {
            return error_set(error, "the only parameters are seconds=N and labels=all; the "
                                    "agent's command line chooses the processes");
        }
    }
    return true;
}

static void begin_scrape(struct endpoint *endpoint, struct http_request *request, struct view view)
{
    struct scrape *scrape = heap_allocate(1, sizeof *scrape);
    *scrape = (struct scrape){endpoint, request, {answer_scrape, scrape}, view, DEFAULT_SECONDS};
    struct error error;
    if (request->omits_body) {
        http_answer_text(request, 405, "use GET");
    } else if (!read_query(scrape, request->query, &error)) {
        http_answer_text(request, 400, error.message);
    } else if (endpoint->scrapes == SCRAPE_LIMIT) {
        http_answer_text(request, 429, "16 profiles are being gathered; ask again when one ends");
    } else if (!loop_subscribe(endpoint->loop, &scrape->subscriber,
                               (uint64_t)scrape->seconds * SECOND, false)) {
        http_answer_text(request, 503, "the agent is stopping");
    } else {
        endpoint->scrapes++;
        request->abandon = end_scrape;
        request->context = scrape;
        return;
    }
    free(scrape);
}

/* A server that is away is no reason to restart the agent, so only sampling counts. */
static void answer_health(struct endpoint *endpoint, struct http_request *request)
{
    uint64_t last = MAX(windows_figures(loop_windows(endpoint->loop)).last_tick, endpoint->start);
    if (clock_now() - last < LONGEST_PAUSE)
        http_answer_text(request, 200, "ok");
    else
        http_answer_text(request, 503, "the sampler has been stuck for over 30 s");
}

static void answer_metrics(struct endpoint *endpoint, struct http_request *request)
{
    struct metrics metrics = {
        windows_figures(loop_windows(endpoint->loop)),
        endpoint->pusher ? pusher_figures(endpoint->pusher) : NULL,
        http_server_statuses(endpoint->server),
        endpoint->scrapes,
    };
    SCOPED(buffer_deinit) struct buffer text = {0};
    metrics_write(&text, &metrics);
    http_answer(request, 200, "text/plain; version=0.0.4; charset=utf-8", text.data, text.length);
}

/* pprof can send no header, but does send a password that is in the URL. */
static bool is_admitted(struct endpoint *endpoint, const struct http_request *request)
{
    struct secret *token = &endpoint->options->token;
    if (!token->value.length)
        return true;
    struct error error;
    bool is_fresh = secret_refresh(token, &error);
    if (!is_fresh && !endpoint->lacks_token_file)
        endpoint->options->say("warning: %s; using what it held before", error.message);
    endpoint->lacks_token_file = !is_fresh;

    const char *header = http_head_value(&request->head, "Authorization");
    const char *offer = header ? strchr(header, ' ') : NULL;
    if (!offer)
        return false;
    offer += strspn(offer, " ");
    if (strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return secret_equals(token, offer);
    SCOPED_FREE char *pair = heap_allocate(strlen(offer) + 1, 1);
    return strncasecmp(header, "Basic ", strlen("Basic ")) == 0 &&
           EVP_DecodeBlock((uint8_t *)pair, (const uint8_t *)offer, (int)strlen(offer)) > 0 &&
           strchr(pair, ':') && secret_equals(token, strchr(pair, ':') + 1);
}

static void handle(void *context, struct http_request *request)
{
    static const char index[] = "this is sidelight agent, which serves " CPU_PATH
                                "?seconds=N, " WALL_PATH "?seconds=N, /metrics and /healthz";
    struct endpoint *endpoint = context;
    const char *path = request->path;
    if (strcmp(path, "/healthz") == 0)
        answer_health(endpoint, request);
    else if (!is_admitted(endpoint, request))
        http_answer_text(request, 401, "send the agent's token, as a bearer token or a password");
    else if (strcmp(path, "/metrics") == 0)
        answer_metrics(endpoint, request);
    else if (strcmp(path, CPU_PATH) == 0)
        begin_scrape(endpoint, request, VIEW_CPU);
    else if (strcmp(path, WALL_PATH) == 0 && endpoint->options->samples_waiting)
        begin_scrape(endpoint, request, VIEW_WALL);
    else if (strcmp(path, WALL_PATH) == 0)
        http_answer_text(request, 404, "waiting is not sampled; start the agent with --idle");
    else
        http_answer_text(request, strcmp(path, "/") == 0 ? 200 : 404, index);
}

struct endpoint *endpoint_create(struct loop *loop, struct endpoint_options *options,
                                 struct pusher *pusher, struct error *error)
{
    struct endpoint *endpoint = heap_allocate(1, sizeof *endpoint);
    *endpoint = (struct endpoint){loop, options, pusher, .start = clock_now()};
    endpoint->server = http_server_create(loop, &options->address, handle, endpoint, error);
    if (endpoint->server)
        return endpoint;
    free(endpoint);
    return NULL;
}

void endpoint_destroy(struct endpoint *endpoint)
{
    if (endpoint)
        http_server_destroy(endpoint->server);
    free(endpoint);
}
