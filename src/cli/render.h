/* Turns a recording into a format, for `report` and for the commands that have just made one. */
#pragma once

#include "cli/command.h"
#include "cli/output.h"
#include "formats/format.h"

/* The index of option_format's choice is that of format_at(). */
extern const struct option_spec option_format, option_threads, option_function, option_nolineno,
    option_full_filenames, option_no_source;

struct render_request {
    const struct format *format;
    struct format_options options;
};

struct render_totals {
    uint64_t samples; /* In the view. */
    uint64_t lost;
    bool torn; /* The file ends with a partial or damaged block, which was left out. */
};

/* Reads -t, -F, --nolineno and --full-filenames. The view and `processes` stay as they are. */
MUST_CHECK bool render_parse_options(const struct arguments *arguments,
                                     struct format_options *options, struct error *error);

/* Fails if the format is binary and the output is a terminal. */
MUST_CHECK bool render_check_output(const struct format *format, const struct output *output,
                                    struct error *error);

/*
 * Reads the recording from its start, writes it to the open `output` and commits that. The
 * descriptor must be seekable, and its position moves. `name` is for messages.
 */
MUST_CHECK bool render_recording(int descriptor, const char *name,
                                 const struct render_request *request, struct output *output,
                                 struct render_totals *totals, struct error *error);
