#include "net/dialer.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <event2/dns.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "net/loop.h"

enum stage {
    STAGE_IDLE,
    STAGE_RESOLVING,
    STAGE_CONNECTING,
    STAGE_SHAKING_HANDS,
};

struct dialer {
    struct event_base *base;
    const struct url *url;
    SSL_CTX *tls;
    dialer_done *done;
    void *context;

    enum stage stage;
    uint64_t deadline;
    struct event *timer;

    /* A look-up is never cancelled. It ends by itself, and the next attempt may wait for it. */
    struct evdns_base *resolver;
    struct event *resolved;
    int lookup_failure;
    VECTOR(struct address) addresses;
    size_t tried;

    int socket;
    struct event *connected;
    struct bufferevent *connection;
};

static void hang_up(struct dialer *dialer)
{
    if (dialer->connected)
        event_free(dialer->connected);
    if (dialer->connection)
        bufferevent_free(dialer->connection);
    dialer->connected = NULL;
    dialer->connection = NULL;
    scope_close(&dialer->socket);
}

/* With the connection, if there is no error. */
static void conclude(struct dialer *dialer, const struct error *error)
{
    struct bufferevent *connection = error ? NULL : dialer->connection;
    if (connection)
        dialer->connection = NULL;
    hang_up(dialer);
    evtimer_del(dialer->timer);
    dialer->stage = STAGE_IDLE;
    dialer->done(dialer->context, connection, error);
}

static uint64_t time_left(const struct dialer *dialer)
{
    uint64_t now = clock_now();
    return dialer->deadline - MIN(dialer->deadline, now);
}

static void on_handshake(struct bufferevent *connection, short what, void *context)
{
    struct dialer *dialer = context;
    if (what & BEV_EVENT_CONNECTED) {
        conclude(dialer, NULL);
        return;
    }
    struct error error;
    tls_explain(bufferevent_openssl_get_ssl(connection), bufferevent_get_openssl_error(connection),
                dialer->url->host, &error);
    conclude(dialer, &error);
}

static void use_socket(struct dialer *dialer)
{
    setsockopt(dialer->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    SSL *session = dialer->tls ? tls_create_session(dialer->tls, dialer->url->host) : NULL;
    if (session)
        dialer->connection =
            bufferevent_openssl_socket_new(dialer->base, dialer->socket, session,
                                           BUFFEREVENT_SSL_CONNECTING, BEV_OPT_CLOSE_ON_FREE);
    else if (!dialer->tls)
        dialer->connection =
            bufferevent_socket_new(dialer->base, dialer->socket, BEV_OPT_CLOSE_ON_FREE);
    if (!dialer->connection) {
        conclude(dialer, &(struct error){.message = "cannot set up a connection to that name"});
        return;
    }
    dialer->socket = -1;
    if (!session) {
        conclude(dialer, NULL);
        return;
    }
    dialer->stage = STAGE_SHAKING_HANDS;
    bufferevent_setcb(dialer->connection, NULL, NULL, on_handshake, dialer);
    loop_set_timer(dialer->timer, time_left(dialer));
}

static void on_connected(evutil_socket_t socket, short what, void *context);

/* `failure` is the errno of the last address. */
static void try_next_address(struct dialer *dialer, int failure)
{
    dialer->stage = STAGE_CONNECTING;
    while (dialer->tried < dialer->addresses.count) {
        hang_up(dialer);
        size_t left = dialer->addresses.count - dialer->tried;
        const struct address *address = &dialer->addresses.items[dialer->tried++];
        dialer->socket =
            socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        const struct sockaddr *peer = (const struct sockaddr *)&address->socket;
        if (dialer->socket >= 0 &&
            (connect(dialer->socket, peer, address->length) == 0 || errno == EINPROGRESS)) {
            dialer->connected =
                event_new(dialer->base, dialer->socket, EV_WRITE, on_connected, dialer);
            event_add(dialer->connected, NULL);
            /* An address that is silent must leave time for the others. */
            loop_set_timer(dialer->timer, time_left(dialer) / MIN(left, 3));
            return;
        }
        /* That this machine lacks IPv6 says less than how IPv4 failed. */
        failure = failure ? failure : errno;
    }
    struct error error;
    error_set_errno(&error, failure, "cannot connect");
    error_advise(&error, "check that the server runs, and the URL's host and port");
    conclude(dialer, &error);
}

static void on_connected(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct dialer *dialer = context;
    event_free(dialer->connected);
    dialer->connected = NULL;
    int failure = 0;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure)
        try_next_address(dialer, failure);
    else
        use_socket(dialer);
}

static void on_resolved(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    struct dialer *dialer = context;
    if (dialer->resolver)
        evdns_base_free(dialer->resolver, 0);
    dialer->resolver = NULL;
    if (dialer->stage != STAGE_RESOLVING)
        return;
    dialer->tried = 0;
    if (dialer->addresses.count) {
        try_next_address(dialer, 0);
        return;
    }
    struct error error;
    error_set(&error, "cannot find the address of %s: %s; check the name, and /etc/resolv.conf",
              dialer->url->host,
              dialer->lookup_failure == EVUTIL_EAI_NONAME ? "there is no such name"
                                                          : "the name servers gave none");
    conclude(dialer, &error);
}

/* The resolver is still at work here, and cannot be freed. */
static void take_addresses(int failure, struct evutil_addrinfo *found, void *context)
{
    struct dialer *dialer = context;
    dialer->lookup_failure = failure;
    for (const struct evutil_addrinfo *one = found; one; one = one->ai_next) {
        struct address address = {.length = (socklen_t)one->ai_addrlen};
        memcpy(&address.socket, one->ai_addr, one->ai_addrlen);
        VECTOR_PUSH(&dialer->addresses, address);
    }
    if (found)
        evutil_freeaddrinfo(found);
    event_active(dialer->resolved, 0, 0);
}

/* Each look-up has a resolver of its own, which reads the files as they are now. */
static void look_up(struct dialer *dialer)
{
    const struct url *url = dialer->url;
    dialer->addresses.count = 0;
    struct address address;
    bool is_localhost = strcasecmp(url->host, "localhost") == 0;
    if (address_set(&address, url->host, url->port)) {
        VECTOR_PUSH(&dialer->addresses, address);
        if (is_localhost && address_set(&address, "::1", url->port))
            VECTOR_PUSH(&dialer->addresses, address);
    }
    if (dialer->addresses.count || !(dialer->resolver = evdns_base_new(dialer->base, 0))) {
        event_active(dialer->resolved, 0, 0);
        return;
    }
    evdns_base_resolv_conf_parse(dialer->resolver, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    /* Some servers do not answer in the case that they were asked in. */
    evdns_base_set_option(dialer->resolver, "randomize-case:", "0");
    char port[8];
    snprintf(port, sizeof port, "%u", url->port);
    struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    evdns_getaddrinfo(dialer->resolver, url->host, port, &hints, take_addresses, dialer);
}

static void on_timeout(evutil_socket_t none, short what, void *context)
{
    (void)none, (void)what;
    struct dialer *dialer = context;
    if (dialer->stage == STAGE_CONNECTING) {
        try_next_address(dialer, ETIMEDOUT);
        return;
    }
    struct error error;
    if (dialer->stage == STAGE_RESOLVING)
        error_set(&error, "no name server answered for %s in time; check /etc/resolv.conf",
                  dialer->url->host);
    else
        error_set(&error, "the TLS handshake took too long; check the server, or raise "
                          "--push-timeout");
    conclude(dialer, &error);
}

struct dialer *dialer_create(struct event_base *base, const struct url *url, SSL_CTX *tls,
                             dialer_done *done, void *context)
{
    struct dialer *dialer = heap_allocate(1, sizeof *dialer);
    *dialer = (struct dialer){base, url, tls, done, context, .socket = -1};
    dialer->timer = evtimer_new(base, on_timeout, dialer);
    dialer->resolved = evtimer_new(base, on_resolved, dialer);
    return dialer;
}

void dialer_destroy(struct dialer *dialer)
{
    hang_up(dialer);
    if (dialer->resolver)
        evdns_base_free(dialer->resolver, 0);
    event_free(dialer->timer);
    event_free(dialer->resolved);
    VECTOR_DEINIT(&dialer->addresses);
    free(dialer);
}

void dialer_dial(struct dialer *dialer, uint64_t timeout)
{
    dialer->stage = STAGE_RESOLVING;
    dialer->deadline = clock_now() + timeout;
    loop_set_timer(dialer->timer, timeout);
    if (!dialer->resolver)
        look_up(dialer);
}
