/* Turns each interval into profiles, and sends them in order when the server will have them. */
#pragma once

#include "net/loop.h"
#include "net/push_api.h"
#include "net/push_queue.h"
#include "net/secret.h"
#include "net/series.h"
#include "net/tls.h"
#include "net/url.h"

struct push_options {
    struct url url;
    char *path; /* The URL's, with the API's. */
    SSL_CTX *tls;
    const struct push_api *api;
    const char *tenant; /* Or NULL. */
    const char *user;   /* With it the secret is a password, and without it a token. */
    struct secret secret;
    uint64_t interval, timeout, queue_size, max_age;
    const struct series_rules *rules;
    void (*say)(const char *format, ...) PRINTF_LIKE(1); /* It must not wait. */
};

struct push_figures {
    uint64_t sent, sent_bytes;
    uint64_t failures;     /* Of requests. */
    uint64_t last_success; /* As clock_wall gives it, or 0. */
    struct push_queue queue;
};

/* `options` is borrowed. */
struct pusher *pusher_create(struct loop *loop, struct push_options *options);
void pusher_destroy(struct pusher *pusher);

/* No more windows will come: stops backing off, and holds the loop while there is hope. */
void pusher_flush(struct pusher *pusher);

/* When the loop has ended: drops what is left. */
void pusher_give_up(struct pusher *pusher);

const struct push_figures *pusher_figures(struct pusher *pusher);
