/*
 * The first line and the headers of an HTTP/1 request or response.
 *
 * libevent 2.1 has HTTP of its own, but its server cannot limit connections or the time that a
 * request takes to arrive, and does not notice a client that leaves while it waits. Its client
 * tries a single address, and does not tell why a connection failed.
 */
#pragma once

#include <event2/buffer.h>

#include "base/buffer.h"

#define HTTP_HEAD_LIMIT (16 * KIB)

/* All zeroes is one of which nothing has been read. */
struct http_head {
    struct buffer lines; /* Each ends with a zero. */
};

enum http_progress {
    HTTP_PARTIAL,
    HTTP_WHOLE,
    HTTP_MALFORMED,
    HTTP_TOO_LONG,
};

/* Takes what has come of it from `input`, and leaves what follows it. */
enum http_progress http_head_read(struct http_head *head, struct evbuffer *input);
void http_head_deinit(struct http_head *head);

const char *http_head_first_line(const struct http_head *head);

/* The value of the first header of that name, in any case; or NULL. */
const char *http_head_value(const struct http_head *head, const char *name);
