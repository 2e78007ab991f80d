/* What a server's answer means for the profile that was sent, and for the user. */
#pragma once

#include "net/http_client.h"

enum push_verdict {
    PUSH_ACCEPTED,
    PUSH_LATER,    /* The server is away or busy. */
    PUSH_FAULTED,  /* It failed, perhaps because of this profile. */
    PUSH_REJECTED, /* Sending it again would not help. */
};

enum push_verdict push_verdict_of(const struct http_response *response);

/* How long the server asks us to wait, within reason; or 0. */
uint64_t push_retry_after(const struct http_response *response);

/* The cause and the remedy. What the server said is left out if it has any of `secrets`. */
void push_explain(const struct http_response *response, const char *const secrets[static 2],
                  struct error *error);
