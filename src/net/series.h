/*
 * Sorts a window's samples into series. Pyroscope and Parca index every distinct set of labels,
 * those on samples too, so the labels that change with each process and thread are left out.
 */
#pragma once

#include "base/error.h"
#include "formats/pprof.h"

#define LABEL_SERVICE "service_name"
#define LABEL_PROGRAM "program"

/* Pyroscope takes 30, and a scraper adds up to six of its own. */
#define SERIES_LABEL_LIMIT 24

/* Pyroscope's defaults, which suit Parca and a proxy's usual limit on bodies too. */
extern const struct pprof_limits series_limits;

typedef VECTOR(const char *) label_keys;

/* The strings are borrowed. */
struct series_rules {
    const char *service; /* Its {KEY}s stand for labels. May be NULL. */
    label_keys kept, dropped;
    bool keeps_all;
};

MUST_CHECK bool series_check_service(const char *pattern, struct error *error);

/* All zeroes is an empty one. */
struct series_list {
    VECTOR(struct pprof_sample) samples; /* Those with the same labels are together. */
    const char *crowded_out;             /* The key of a label that found no room, or NULL. */
};

/* The label sets, whose keys are valid names, are added to the aggregate's tables. */
void series_list_init(struct series_list *list, struct aggregate *aggregate, struct view view,
                      const struct series_rules *rules);
void series_list_deinit(struct series_list *list);
