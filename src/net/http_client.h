/* POSTs to one server, a request at a time, over a connection that it keeps. No redirects. */
#pragma once

#include "net/dialer.h"
#include "net/http_head.h"

struct http_response {
    int status; /* 0 if there was no answer; `error` then says why. */
    struct error error;
    struct http_head head;
    struct buffer body; /* Its first few KiB. */
};

typedef void http_client_done(void *context, const struct http_response *response);

/* `url` and `tls` are borrowed. `timeout` is for connecting, and again for the answer. */
struct http_client *http_client_create(struct event_base *base, const struct url *url, SSL_CTX *tls,
                                       uint64_t timeout, http_client_done *done, void *context);
void http_client_destroy(struct http_client *client);

/* Copies its arguments. Each of `headers` ends with CRLF. `done` is called later, once. */
void http_client_post(struct http_client *client, const char *path, const char *headers,
                      const void *body, size_t length);
