/* The events that the kernel can count or sample, by the names that perf gives them. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vector.h"

enum event_scope {
    SCOPE_ALL,
    SCOPE_USER,   /* :u */
    SCOPE_KERNEL, /* :k */
};

enum {
    EVENT_NAME_SIZE = 32,
    EVENT_LIMIT = 64
};

struct perf_event {
    char name[EVENT_NAME_SIZE]; /* The usual one, whichever alias was given, with no modifier. */
    uint32_t type;              /* With `config`, as in struct perf_event_attr. */
    uint64_t config;
    enum event_scope scope;
};

typedef VECTOR(struct perf_event) perf_event_list;

/* Appends the events of a list such as "cycles:u,faults,r01c2". Fails on wrong usage. */
MUST_CHECK bool perf_events_parse(perf_event_list *events, const char *text, struct error *error);

/* The usual names, by index and then NULL. */
const char *perf_event_name_at(size_t index);

/* "", ":u" or ":k". */
const char *perf_event_modifier(enum event_scope scope);

/* Its unit is the nanosecond. When it counts, as against sampling, the kernel ignores its scope. */
bool perf_event_is_clock(const struct perf_event *event);

/* It happens only in the kernel, so in user space it would count 0 whatever the job did. */
bool perf_event_needs_kernel(const struct perf_event *event);
