/*
 * A server for GET and HEAD, with one request to a connection. It bounds the connections, the size
 * of a request, and the time that a client may take to send one and to read the answer.
 */
#pragma once

#include "net/http_head.h"
#include "net/loop.h"
#include "net/url.h"

/* It lasts until it is answered or abandoned. */
struct http_request {
    struct http_head head;
    char *path;
    const char *query; /* "" if there is none. */
    bool omits_body;   /* The method is HEAD. */

    /* Whoever answers later sets these. It is called if the client leaves first. */
    void (*abandon)(void *context);
    void *context;
};

struct http_status {
    int code;
    const char *words;
    uint64_t count; /* Answers so far. */
};

typedef void http_handler(void *context, struct http_request *request);

/* `address` becomes the one that it got. */
struct http_server *http_server_create(struct loop *loop, struct address *address,
                                       http_handler *handle, void *context, struct error *error);
void http_server_destroy(struct http_server *server);

/* Each status that it can answer with, and then one whose code is 0. */
const struct http_status *http_server_statuses(const struct http_server *server);

void http_answer(struct http_request *request, int code, const char *type, const void *body,
                 size_t length);

/* A line of plain text. */
void http_answer_text(struct http_request *request, int code, const char *text);
