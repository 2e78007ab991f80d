#include "net/url.h"

#include <arpa/inet.h>
#include <event2/http.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

static void uri_free(struct evhttp_uri **uri)
{
    if (*uri)
        evhttp_uri_free(*uri);
}

static char *without_brackets(const char *host, size_t length)
{
    bool has_them = length >= 2 && host[0] == '[' && host[length - 1] == ']';
    return heap_format("%.*s", (int)length - 2 * has_them, host + has_them);
}

bool url_parse(struct url *url, const char *text, struct error *error)
{
    SCOPED(uri_free) struct evhttp_uri *uri = evhttp_uri_parse(text);
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;
    if (!scheme || !host || !*host || evhttp_uri_get_port(uri) == 0 ||
        (strcasecmp(scheme, "http") != 0 && strcasecmp(scheme, "https") != 0))
        return error_set(error, "it is not an http or https URL; write one such as "
                                "http://pyroscope:4040");
    if (evhttp_uri_get_userinfo(uri))
        return error_set(error, "it holds credentials, which every user of this machine can read "
                                "there; give them with --push-user and --push-password-file");
    if (evhttp_uri_get_query(uri) || evhttp_uri_get_fragment(uri))
        return error_set(error, "it has a query or a fragment; end it before the ? or #");

    int port = evhttp_uri_get_port(uri);
    url->is_secure = strcasecmp(scheme, "https") == 0;
    url->host = without_brackets(host, strlen(host));
    url->port = port > 0 ? (uint16_t)port : url->is_secure ? 443 : 80;
    url->authority = port > 0 ? heap_format("%s:%d", host, port) : heap_copy_string(host);
    url->path = heap_copy_string(evhttp_uri_get_path(uri));
    for (size_t end = strlen(url->path); end && url->path[end - 1] == '/'; end--)
        url->path[end - 1] = '\0';
    return true;
}

void url_deinit(struct url *url)
{
    free(url->host);
    free(url->authority);
    free(url->path);
}

bool url_is_loopback(const struct url *url)
{
    struct address address;
    return address_set(&address, url->host, url->port) && address_is_loopback(&address);
}

bool address_set(struct address *address, const char *host, uint16_t port)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    *address = (struct address){0};
    if (inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1", &four.sin_addr) > 0)
        memcpy(&address->socket, &four, address->length = sizeof four);
    else if (inet_pton(AF_INET6, host, &six.sin6_addr) > 0)
        memcpy(&address->socket, &six, address->length = sizeof six);
    return address->length != 0;
}

bool address_parse(struct address *address, const char *text)
{
    const char *colon = strrchr(text, ':');
    SCOPED_FREE char *host = without_brackets(text, colon ? (size_t)(colon - text) : 0);
    int64_t port = 0;
    return text_to_integer(colon ? colon + 1 : text, &port) && port >= 0 && port <= UINT16_MAX &&
           (text[0] == '[' || !strchr(host, ':')) &&
           address_set(address, *host ? host : "localhost", (uint16_t)port);
}

bool address_is_loopback(const struct address *address)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    memcpy(&four, &address->socket, sizeof four);
    memcpy(&six, &address->socket, sizeof six);
    return four.sin_family == AF_INET ? ntohl(four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                      : IN6_IS_ADDR_LOOPBACK(&six.sin6_addr);
}

char *address_text(const struct address *address)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    memcpy(&four, &address->socket, sizeof four);
    memcpy(&six, &address->socket, sizeof six);
    char host[INET6_ADDRSTRLEN];
    if (four.sin_family == AF_INET)
        return heap_format("%s:%u", inet_ntop(AF_INET, &four.sin_addr, host, sizeof host),
                           ntohs(four.sin_port));
    return heap_format("[%s]:%u", inet_ntop(AF_INET6, &six.sin6_addr, host, sizeof host),
                       ntohs(six.sin6_port));
}
