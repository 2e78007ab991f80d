/* The servers that take profiles, and the request that each wants. */
#pragma once

#include "base/buffer.h"
#include "profile/tables.h"

struct push_profile {
    const char *name; /* Of its kind: process_cpu or wall. */
    const struct tables *tables;
    const struct label_list *labels;
    char *pprof;
    size_t length;
};

struct push_api {
    const char *name;
    const char *path;
    const char *headers; /* Each ends with CRLF. */
    void (*write_body)(const struct push_profile *profile, FILE *stream);
};

/* The default first, and NULL past the last. */
const struct push_api *push_api_at(size_t index);
