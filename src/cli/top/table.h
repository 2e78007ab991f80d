/* The figures that `top` shows. The recorder's thread writes them, and readers take the lock. */
#pragma once

#include <pthread.h>

#include "analysis/view.h"
#include "cli/top/memory.h"
#include "recorder/recorder.h"

enum top_detail {
    TOP_FUNCTIONS,
    TOP_LINES,
    TOP_DETAILS,
};

enum top_measure {
    TOP_TIME,
    TOP_GROWTH,
    TOP_HEAP, /* `recent` is what was allocated, and `overall` what is alive. */
    TOP_MEASURES,
};

/* Samples or bytes with it as the leaf, and with it anywhere in the stack. */
struct top_count {
    uint64_t own, total;
};

/* What is yet to be added to `overall` and `untouched`. These wrap around for less. */
struct top_change {
    uint64_t own, total, untouched;
};

struct top_row {
    const char *text;
    struct top_count recent;  /* In the last whole window. */
    struct top_count overall; /* Up to the end of that window. */
    struct top_count gathering;
    uint64_t untouched;          /* Of its own heap. */
    struct top_change change;    /* In the open window. */
    struct top_change departure; /* What has gone with processes that ended. */
    uint64_t last_sample;
};

struct top_window {
    uint64_t ticks, running, gil;
};

struct top_rows {
    VECTOR(struct top_row) rows; /* By the id of their text in `texts`. */
    struct tables texts;
    VECTOR(uint32_t) by_frame; /* By the recorder's ids; 0 until met. */
};

struct top_table {
    pthread_mutex_t lock;
    struct top_rows details[TOP_MEASURES][TOP_DETAILS];
    struct top_memory memory;
    enum top_measure memory_measure; /* The heap once allocations have come, else growth. */
    uint64_t heap;
    bool is_estimate;
    struct top_window recent;
    uint64_t windows; /* How many have ended. */
    uint64_t ticks, lost, interval;
    size_t threads, processes;
    char runtime[48]; /* Of the first Python process, or "". */

    const struct recorder *recorder;
    struct view view;
    bool full_filenames;
    struct top_window gathering;
    uint64_t samples, counted_ticks, sent_lost;
    uint64_t open_heap, departed_heap;
};

void top_table_init(struct top_table *table, const struct recorder *recorder, struct view view,
                    bool full_filenames);
void top_table_deinit(struct top_table *table);

/* For the recorder. Each flush ends a window. */
struct recorder_output top_table_output(struct top_table *table, uint64_t window);

/* Starts the overall figures again, but for the heap's. It takes the lock itself. */
void top_table_reset(struct top_table *table);
