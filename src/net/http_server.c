#include "net/http_server.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define CONNECTION_LIMIT 64
#define TIME_TO_ASK (5 * SECOND)
#define TIME_TO_READ (30 * SECOND)
#define TIME_TO_LEAVE (2 * SECOND)

static const struct http_status statuses[] = {
    {200, "OK"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {413, "Content Too Large"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {503, "Service Unavailable"},
    {0},
};

enum stage {
    STAGE_ASKING,
    STAGE_WAITING,
    STAGE_ANSWERING,
    STAGE_LEAVING, /* Closing with input unread would reset the connection, and lose the answer. */
};

struct connection {
    struct http_request request; /* First, so that a pointer to it is one to the whole. */
    struct http_server *server;
    struct bufferevent *stream;
    struct event *timer;
    enum stage stage;
    TAILQ_ENTRY(connection) link;
};

struct http_server {
    struct loop *loop;
    http_handler *handle;
    void *context;
    struct evconnlistener *listener;
    struct event *pause;
    TAILQ_HEAD(, connection) connections; /* The oldest first. */
    size_t count;
    struct http_status statuses[ARRAY_LENGTH(statuses)];
};

static void connection_destroy(struct connection *connection)
{
    struct http_server *server = connection->server;
    if (connection->stage == STAGE_WAITING)
        connection->request.abandon(connection->request.context);
    if (connection->stage == STAGE_ANSWERING)
        loop_release(server->loop);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->count--;
    bufferevent_free(connection->stream);
    event_free(connection->timer);
    http_head_deinit(&connection->request.head);
    free(connection->request.path);
    free(connection);
}

static const char *headers_for(int code)
{
    switch (code) {
    case 200:
        return "";
    case 401:
        return "WWW-Authenticate: Bearer\r\nWWW-Authenticate: Basic realm=\"sidelight\"\r\n";
    case 405:
        return "Allow: GET\r\n";
    default:
        return "X-Go-Pprof: 1\r\n"; /* Without it, pprof does not show our reason. */
    }
}

void http_answer(struct http_request *request, int code, const char *type, const void *body,
                 size_t length)
{
    struct connection *connection = (struct connection *)request;
    struct http_status *status = connection->server->statuses;
    while (status->code && status->code != code)
        status++;
    status->count++;
    struct evbuffer *output = bufferevent_get_output(connection->stream);
    evbuffer_add_printf(output,
                        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s"
                        "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
                        "Connection: close\r\n\r\n",
                        code, status->words, type, length, headers_for(code));
    if (!request->omits_body)
        evbuffer_add(output, body, length);
    connection->stage = STAGE_ANSWERING;
    loop_hold(connection->server->loop);
    loop_set_timer(connection->timer, TIME_TO_READ);
}

void http_answer_text(struct http_request *request, int code, const char *text)
{
    SCOPED_FREE char *line = heap_format("%s\n", text);
    http_answer(request, code, "text/plain; charset=utf-8", line, strlen(line));
}

static void take_request(struct connection *connection)
{
    struct http_request *request = &connection->request;
    const char *line = http_head_first_line(&request->head);
    const char *target = strchr(line, ' '), *version = strrchr(line, ' ');
    const char *length = http_head_value(&request->head, "Content-Length");
    request->omits_body = text_starts_with(line, "HEAD ");
    if (target == version || target[1] != '/' || !text_starts_with(version, " HTTP/1.")) {
        http_answer_text(request, 400, "that is not an HTTP/1 request");
    } else if (!request->omits_body && !text_starts_with(line, "GET ")) {
        http_answer_text(request, 405, "that method does nothing here; use GET");
    } else if ((length && strcmp(length, "0") != 0) ||
               http_head_value(&request->head, "Transfer-Encoding")) {
        http_answer_text(request, 413, "a request here has no body");
    } else {
        request->path = heap_format("%.*s", (int)(version - target - 1), target + 1);
        char *mark = strchr(request->path, '?');
        request->query = mark ? mark + 1 : "";
        if (mark)
            *mark = '\0';
        connection->stage = STAGE_WAITING;
        evtimer_del(connection->timer);
        connection->server->handle(connection->server->context, request);
    }
}

static void on_read(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    if (connection->stage == STAGE_ASKING) {
        enum http_progress progress = http_head_read(&connection->request.head, input);
        if (progress == HTTP_PARTIAL)
            return;
        if (progress == HTTP_WHOLE)
            take_request(connection);
        else if (progress == HTTP_TOO_LONG)
            http_answer_text(&connection->request, 431, "the request is over 16 KiB long");
        else
            http_answer_text(&connection->request, 400, "that is not an HTTP/1 request");
    }
    evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_written(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    if (connection->stage != STAGE_ANSWERING)
        return;
    shutdown(bufferevent_getfd(stream), SHUT_WR);
    connection->stage = STAGE_LEAVING;
    loop_set_timer(connection->timer, TIME_TO_LEAVE);
    loop_release(connection->server->loop);
}

static void on_close(struct bufferevent *stream, short what, void *context)
{
    (void)stream;
    struct connection *connection = context;
    /* One that has only stopped writing still gets an answer that is ready. */
    if (connection->stage != STAGE_ANSWERING || what != (BEV_EVENT_READING | BEV_EVENT_EOF))
        connection_destroy(connection);
}

static void on_timeout(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    struct connection *connection = context;
    if (connection->stage == STAGE_ASKING)
        http_answer_text(&connection->request, 408, "the request did not arrive in 5 s");
    else
        connection_destroy(connection);
}

/* Connections that say nothing must not keep out a scrape or a health check. */
static bool make_room(struct http_server *server)
{
    if (server->count < CONNECTION_LIMIT)
        return true;
    for (struct connection *connection = TAILQ_FIRST(&server->connections); connection;
         connection = TAILQ_NEXT(connection, link)) {
        if (connection->stage == STAGE_ASKING || connection->stage == STAGE_LEAVING) {
            connection_destroy(connection);
            return true;
        }
    }
    return false;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t socket,
                      struct sockaddr *peer, int peer_length, void *context)
{
    (void)peer, (void)peer_length;
    struct http_server *server = context;
    struct event_base *base = evconnlistener_get_base(listener);
    struct bufferevent *stream =
        make_room(server) ? bufferevent_socket_new(base, socket, BEV_OPT_CLOSE_ON_FREE) : NULL;
    if (!stream) {
        close(socket);
        return;
    }
    struct connection *connection = heap_allocate(1, sizeof *connection);
    connection->server = server;
    connection->stream = stream;
    connection->timer = evtimer_new(base, on_timeout, connection);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->count++;
    bufferevent_setcb(stream, on_read, on_written, on_close, connection);
    bufferevent_enable(stream, EV_READ);
    loop_set_timer(connection->timer, TIME_TO_ASK);
}

/* Out of descriptors, say. Trying again at once would spin. */
static void on_accept_failure(struct evconnlistener *listener, void *context)
{
    evconnlistener_disable(listener);
    loop_set_timer(((struct http_server *)context)->pause, 100 * MILLISECOND);
}

static void on_pause_end(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    evconnlistener_enable(((struct http_server *)context)->listener);
}

struct http_server *http_server_create(struct loop *loop, struct address *address,
                                       http_handler *handle, void *context, struct error *error)
{
    struct http_server *server = heap_allocate(1, sizeof *server);
    *server = (struct http_server){loop, handle, context};
    TAILQ_INIT(&server->connections);
    memcpy(server->statuses, statuses, sizeof statuses);
    server->listener = evconnlistener_new_bind(
        loop_base(loop), on_accept, server,
        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, 2 * CONNECTION_LIMIT,
        (struct sockaddr *)&address->socket, (int)address->length);
    if (!server->listener) {
        int failure = errno;
        SCOPED_FREE char *text = address_text(address);
        error_set_errno(error, failure, "cannot listen on %s", text);
        error_advise(error, failure == EADDRINUSE || failure == EACCES
                                ? "choose another port, or 0 for any free one"
                                : "give one of this machine's addresses, or 0.0.0.0 for all");
        free(server);
        return NULL;
    }
    getsockname(evconnlistener_get_fd(server->listener), (struct sockaddr *)&address->socket,
                &address->length);
    evconnlistener_set_error_cb(server->listener, on_accept_failure);
    server->pause = evtimer_new(loop_base(loop), on_pause_end, server);
    return server;
}

void http_server_destroy(struct http_server *server)
{
    for (struct connection *next = TAILQ_FIRST(&server->connections), *one; (one = next);) {
        next = TAILQ_NEXT(one, link);
        connection_destroy(one);
    }
    evconnlistener_free(server->listener);
    event_free(server->pause);
    free(server);
}

const struct http_status *http_server_statuses(const struct http_server *server)
{
    return server->statuses;
}
