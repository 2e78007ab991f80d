/* Profiles of time for a server, from chosen samples and within its limits. */
#pragma once

#include "analysis/aggregate.h"

struct pprof_sample {
    labels_id labels;
    stack_id stack;
    uint64_t count, weight;
};

struct pprof_limits {
    size_t samples;
    size_t bytes;  /* Uncompressed. The last sample may pass it, by a half and a few strings. */
    size_t depth;  /* A deeper stack loses its root end. */
    size_t string; /* Bytes. A longer one loses its end. */
};

struct pprof_part {
    struct aggregate *aggregate; /* The ids are of its tables, and the times of its summary. */
    struct view view;
    const struct pprof_sample *samples;
    size_t count;
    bool has_labels;                   /* The samples' labels are written. */
    uint64_t delay;                    /* Added to the time of its start. */
    const struct pprof_limits *limits; /* May be NULL. */
};

/* Writes one gzipped profile. Returns how many samples it took: all that fit, and at least one. */
size_t pprof_write_part(const struct pprof_part *part, FILE *stream);
