/*
 * Makes a connection: looks the name up, tries each address, and shakes hands. Names come from
 * /etc/hosts and the DNS, by libevent's resolver, which neither blocks nor loads a library.
 */
#pragma once

#include <event2/bufferevent.h>

#include "net/tls.h"
#include "net/url.h"

/* Gets the connection, to free; or NULL and the reason. Never called from within dialer_dial. */
typedef void dialer_done(void *context, struct bufferevent *connection, const struct error *error);

/* `url` and `tls`, which is NULL for plain HTTP, are borrowed. */
struct dialer *dialer_create(struct event_base *base, const struct url *url, SSL_CTX *tls,
                             dialer_done *done, void *context);
void dialer_destroy(struct dialer *dialer);

/* One at a time. */
void dialer_dial(struct dialer *dialer, uint64_t timeout);
