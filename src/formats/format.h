/* The formats that a recording can be turned into. See docs/formats.md. */
#pragma once

#include "analysis/call_tree.h"
#include "formats/recording.h"

enum cost_key {
    COST_BY_FUNCTION,
    COST_BY_LINE,
    COST_BY_FILE,
    COST_BY_LIBRARY,
};

enum cost_order {
    COST_ORDER_SELF,
    COST_ORDER_TOTAL,
};

/* For text, csv and table. All zeroes gives their defaults. */
struct table_options {
    enum cost_key key;
    bool has_key;
    enum cost_order order;
    size_t limit;
    bool has_min_percent;
    double min_percent;
    enum {
        ROWS_ALL,
        ROWS_WITH_CALLEES,
        ROWS_NATIVE
    } part;                        /* Of the functions; see hot.h. */
    const char *callers, *callees; /* Patterns: "" for the default trees, and NULL for none. */
};

struct format_options {
    struct view view;
    bool threads;   /* A root frame for each thread. */
    bool processes; /* Root frames for each process and its ancestors. */
    bool full_filenames;
    bool omits_source;
    bool view_is_asked; /* By --view. */
    enum line_detail lines;
    struct table_options table;
};

struct format {
    const char *name;
    const char *extension;       /* For a file that we name, without the dot. */
    const char *const *suffixes; /* The ends of paths that choose this format, then NULL. */
    bool binary;
    bool needs_labels; /* It tells threads apart whatever the options. */

    /* A failure to write may show only in ferror(stream). */
    bool (*write)(struct recording *recording, const struct format_options *options, FILE *stream,
                  struct error *error);
};

/* NULL past the last. */
const struct format *format_at(size_t index);

/* It ignores case, and gives NULL if there is no such format. */
const struct format *format_by_extension(const char *path);

/*
 * For a format with an entry for each observation: how many this sample gets. A sum has no single
 * ones, and a count beyond any recorder's must not make a few bytes into gigabytes.
 */
uint64_t format_entries(const struct sample *sample);

struct call_tree_shape format_tree_shape(const struct format_options *options);

extern const struct format format_flamegraph, format_raw, format_speedscope, format_chrometrace,
    format_html, format_pprof, format_perf_script, format_text, format_json, format_table,
    format_csv, format_slr;
