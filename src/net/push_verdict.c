#include "net/push_verdict.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"

#define LONGEST_WAIT 600 /* Seconds. */
#define LONGEST_QUOTE 240
#define TELLING_PART 6 /* Bytes of a secret. */

/* A URL that is slightly wrong often leads to a server's web pages, which answer 200 to all. */
static bool is_page(const struct http_response *response)
{
    const char *type = http_head_value(&response->head, "Content-Type");
    return type && strcasestr(type, "text/html");
}

/* As Connect and gRPC's gateway map their codes to statuses. */
enum push_verdict push_verdict_of(const struct http_response *response)
{
    switch (response->status) {
    case 0:
    case 408:
    case 429:
    case 502:
    case 503:
    case 504:
        return PUSH_LATER;
    case 409:
        return strstr(buffer_string(&response->body), "\"aborted\"") ? PUSH_FAULTED : PUSH_REJECTED;
    case 501:
    case 505:
        return PUSH_REJECTED;
    default:
        if (response->status >= 500)
            return PUSH_FAULTED;
        return response->status < 300 && !is_page(response) ? PUSH_ACCEPTED : PUSH_REJECTED;
    }
}

uint64_t push_retry_after(const struct http_response *response)
{
    const char *text = http_head_value(&response->head, "Retry-After");
    int64_t seconds = 0;
    struct tm date = {0};
    if (text && !text_to_integer(text, &seconds))
        seconds = strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &date)
                      ? timegm(&date) - (int64_t)(clock_wall() / SECOND)
                      : 0;
    return (uint64_t)MIN(MAX(seconds, 0), LONGEST_WAIT) * SECOND;
}

static const char *remedy_for(int status)
{
    if (status >= 300 && status < 400)
        return "redirects are not followed, so give --push the address that it should have";
    if (status < 300 || status == 404 || status == 405 || status == 415 || status == 501)
        return "check the URL, and that --push-api names this kind of server";
    if (status == 401 || status == 403 || status == 407)
        return "check the credentials, and whether it needs --push-tenant";
    if (status == 413)
        return "let the server, and any proxy before it, take bodies of 3 MiB";
    if (status == 429)
        return "raise the server's limits, or send less with --drop-label or a lower --rate";
    return "see the server's log";
}

static bool reveals(const char *text, const char *secret)
{
    size_t length = strlen(secret), part = MIN(length, TELLING_PART);
    for (size_t at = 0; length && at + part <= length; at++)
        if (memmem(text, strlen(text), secret + at, part))
            return true;
    return false;
}

void push_explain(const struct http_response *response, const char *const secrets[static 2],
                  struct error *error)
{
    if (!response->status) {
        *error = response->error;
        return;
    }
    const char *location = http_head_value(&response->head, "Location");
    const char *said = location ? location : buffer_string(&response->body);
    char quote[LONGEST_QUOTE];
    snprintf(quote, sizeof quote, "%.*s", (int)strcspn(said, location ? "?" : "\r\n"), said);
    if (!location && is_page(response))
        error_set(error, "it answered %d with a web page", response->status);
    else if (!*quote || reveals(quote, secrets[0]) || reveals(quote, secrets[1]))
        error_set(error, "it answered %d", response->status);
    else
        error_set(error, "it answered %d: %s", response->status, quote);
    error_advise(error, "%s", remedy_for(response->status));
}
