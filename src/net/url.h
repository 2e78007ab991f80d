/* Where to connect, and where to listen. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

/* All zeroes may be deinitialised. */
struct url {
    bool is_secure;
    char *host; /* Without an IPv6 address's brackets. */
    uint16_t port;
    char *authority; /* As the Host header has it. */
    char *path;      /* With no slash at its end, so possibly empty. */
};

/* An error never quotes `text`, which may hold a secret. */
MUST_CHECK bool url_parse(struct url *url, const char *text, struct error *error);
void url_deinit(struct url *url);
bool url_is_loopback(const struct url *url);

struct address {
    struct sockaddr_storage socket;
    socklen_t length;
};

/* `host` is in numbers, or is "localhost". */
bool address_set(struct address *address, const char *host, uint16_t port);

/* PORT, :PORT or HOST:PORT. Without a host it is on loopback. */
MUST_CHECK bool address_parse(struct address *address, const char *text);
bool address_is_loopback(const struct address *address);

/* HOST:PORT, to free. */
char *address_text(const struct address *address);
