/* The agent's own figures, in Prometheus's text format. */
#pragma once

#include "net/http_server.h"
#include "net/pusher.h"

struct metrics {
    struct agent_figures sampling;
    const struct push_figures *pushing; /* Or NULL. */
    const struct http_status *statuses;
    size_t open_scrapes;
};

void metrics_write(struct buffer *out, const struct metrics *metrics);
