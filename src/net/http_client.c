#include "net/http_client.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "net/loop.h"

#define BODY_LIMIT (4 * KIB)

enum reading {
    READING_NOTHING,
    READING_HEAD,
    READING_BODY, /* `remaining` bytes. */
    READING_CHUNK_SIZE,
    READING_CHUNK, /* The same. */
    READING_CHUNK_END,
    READING_TRAILER,
};

struct http_client {
    const struct url *url;
    uint64_t timeout;
    http_client_done *done;
    void *context;

    struct dialer *dialer;
    struct bufferevent *connection;
    bool is_reused; /* It has carried an earlier request, and nothing has come for this one. */
    struct event *timer;

    struct buffer request;
    struct http_response response;
    enum reading reading;
    uint64_t remaining;
};

static void disconnect(struct http_client *client)
{
    if (client->connection)
        bufferevent_free(client->connection);
    client->connection = NULL;
    client->reading = READING_NOTHING;
    evtimer_del(client->timer);
}

static void response_deinit(struct http_response *response)
{
    http_head_deinit(&response->head);
    buffer_deinit(&response->body);
}

/* Once the status is known, it stands whatever becomes of the body. */
static void conclude(struct http_client *client, bool is_whole)
{
    SCOPED(response_deinit) struct http_response response = client->response;
    client->response = (struct http_response){0};
    buffer_deinit(&client->request);
    client->request = (struct buffer){0};

    const char *wish = http_head_value(&response.head, "Connection");
    if (!is_whole || (wish && strcasestr(wish, "close")) ||
        !text_starts_with(http_head_first_line(&response.head), "HTTP/1.1") ||
        evbuffer_get_length(bufferevent_get_input(client->connection)) ||
        evbuffer_get_length(bufferevent_get_output(client->connection)))
        disconnect(client);
    client->reading = READING_NOTHING;
    evtimer_del(client->timer);
    client->done(client->context, &response);
}

static enum http_progress read_head(struct http_client *client, struct evbuffer *input)
{
    struct http_response *response = &client->response;
    enum http_progress progress = http_head_read(&response->head, input);
    if (progress != HTTP_WHOLE)
        return progress;
    const char *line = http_head_first_line(&response->head);
    if (!text_starts_with(line, "HTTP/1.") || strlen(line) < 12 ||
        strspn(line + 9, "0123456789") != 3 || line[9] == '0')
        return HTTP_MALFORMED;
    if (line[9] == '1') {
        http_head_deinit(&response->head);
        return HTTP_WHOLE;
    }
    response->status = (int)strtol(line + 9, NULL, 10);

    const char *coding = http_head_value(&response->head, "Transfer-Encoding");
    const char *length = http_head_value(&response->head, "Content-Length");
    int64_t stated = -1;
    client->reading = READING_BODY;
    if (response->status == 204 || response->status == 304)
        client->remaining = 0;
    else if (coding && strcasestr(coding, "chunked"))
        client->reading = READING_CHUNK_SIZE;
    else
        client->remaining =
            length && text_to_integer(length, &stated) ? (uint64_t)stated : UINT64_MAX;
    return HTTP_WHOLE;
}

static enum http_progress read_bytes(struct http_client *client, struct evbuffer *input)
{
    struct buffer *body = &client->response.body;
    size_t length = MIN(client->remaining, evbuffer_get_length(input));
    length = MIN(length, BODY_LIMIT - body->length);
    evbuffer_remove(input, buffer_extend(body, length), length);
    client->remaining -= length;
    if (client->remaining)
        return body->length == BODY_LIMIT ? HTTP_TOO_LONG : HTTP_PARTIAL;
    client->reading = client->reading == READING_CHUNK ? READING_CHUNK_END : READING_NOTHING;
    return HTTP_WHOLE;
}

static enum http_progress read_chunk_line(struct http_client *client, struct evbuffer *input)
{
    SCOPED_FREE char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF);
    if (!line)
        return evbuffer_get_length(input) > BODY_LIMIT ? HTTP_TOO_LONG : HTTP_PARTIAL;
    if (client->reading == READING_CHUNK_END) {
        client->reading = READING_CHUNK_SIZE;
    } else if (client->reading == READING_TRAILER) {
        client->reading = *line ? READING_TRAILER : READING_NOTHING;
    } else if (isxdigit((unsigned char)*line)) {
        client->remaining = strtoull(line, NULL, 16);
        client->reading = client->remaining ? READING_CHUNK : READING_TRAILER;
    } else {
        return HTTP_MALFORMED;
    }
    return HTTP_WHOLE;
}

static void on_read(struct bufferevent *connection, void *context)
{
    struct http_client *client = context;
    struct evbuffer *input = bufferevent_get_input(connection);
    if (client->reading == READING_NOTHING) {
        disconnect(client);
        return;
    }
    client->is_reused = false;
    enum http_progress progress = HTTP_WHOLE;
    while (progress == HTTP_WHOLE && client->reading != READING_NOTHING) {
        if (client->reading == READING_HEAD)
            progress = read_head(client, input);
        else if (client->reading == READING_BODY || client->reading == READING_CHUNK)
            progress = read_bytes(client, input);
        else
            progress = read_chunk_line(client, input);
    }
    if (progress == HTTP_PARTIAL)
        return;
    if (!client->response.status)
        error_set(&client->response.error,
                  "its answer is not HTTP/1; check the URL's port, and whether it needs https://");
    conclude(client, progress == HTTP_WHOLE);
}

static void on_close(struct bufferevent *connection, short what, void *context)
{
    struct http_client *client = context;
    if (client->reading == READING_NOTHING) {
        disconnect(client);
    } else if ((what & BEV_EVENT_WRITING) && !client->url->is_secure) {
        /* It may have refused the request before reading it all, and said why. */
        bufferevent_disable(connection, EV_WRITE);
    } else if (client->is_reused) {
        /* The server closed an idle connection just as we used it. */
        disconnect(client);
        dialer_dial(client->dialer, client->timeout);
    } else {
        error_set(&client->response.error, "it closed the connection without an answer; see its "
                                           "log, and check whether the URL needs https://");
        conclude(client, false);
    }
}

static void on_timeout(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    struct http_client *client = context;
    error_set(&client->response.error,
              "it did not answer in %g s; check the server, or raise --push-timeout",
              clock_seconds(client->timeout));
    conclude(client, false);
}

static void send_request(struct http_client *client)
{
    client->reading = READING_HEAD;
    loop_set_timer(client->timer, client->timeout);
    bufferevent_write(client->connection, client->request.data, client->request.length);
}

static void on_dialed(void *context, struct bufferevent *connection, const struct error *error)
{
    struct http_client *client = context;
    if (!connection) {
        client->response.error = *error;
        conclude(client, false);
        return;
    }
    client->connection = connection;
    client->is_reused = false;
    bufferevent_setcb(connection, on_read, NULL, on_close, client);
    bufferevent_enable(connection, EV_READ | EV_WRITE);
    send_request(client);
}

struct http_client *http_client_create(struct event_base *base, const struct url *url, SSL_CTX *tls,
                                       uint64_t timeout, http_client_done *done, void *context)
{
    struct http_client *client = heap_allocate(1, sizeof *client);
    *client = (struct http_client){url, timeout, done, context};
    client->dialer = dialer_create(base, url, tls, on_dialed, client);
    client->timer = evtimer_new(base, on_timeout, client);
    return client;
}

void http_client_destroy(struct http_client *client)
{
    disconnect(client);
    dialer_destroy(client->dialer);
    event_free(client->timer);
    buffer_deinit(&client->request);
    response_deinit(&client->response);
    free(client);
}

void http_client_post(struct http_client *client, const char *path, const char *headers,
                      const void *body, size_t length)
{
    buffer_format(&client->request,
                  "POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: sidelight/" SIDELIGHT_VERSION
                  "\r\nContent-Length: %zu\r\n%s\r\n",
                  path, client->url->authority, length, headers);
    buffer_add(&client->request, body, length);
    client->is_reused = client->connection != NULL;
    if (client->connection)
        send_request(client);
    else
        dialer_dial(client->dialer, client->timeout);
}
