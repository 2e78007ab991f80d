/*
 * What --listen serves. A request chooses a span of time and a kind of profile, and nothing else:
 * no part of it names a process, a file or a command.
 */
#pragma once

#include "net/pusher.h"

struct endpoint_options {
    struct address address; /* It becomes the one that was bound. */
    struct secret token;
    bool samples_waiting;
    const struct series_rules *rules;
    void (*say)(const char *format, ...) PRINTF_LIKE(1); /* It must not wait. */
};

/* `options` and `pusher`, which may be NULL, are borrowed. */
struct endpoint *endpoint_create(struct loop *loop, struct endpoint_options *options,
                                 struct pusher *pusher, struct error *error);
void endpoint_destroy(struct endpoint *endpoint);
