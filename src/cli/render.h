/* Turns a recording into a format, for `report` and for the commands that have just made one. */
#pragma once

#include "cli/command.h"
#include "cli/output.h"
#include "cli/report_inputs.h"
#include "formats/format.h"

/* The index of option_format's choice is that of format_at(). */
extern const struct option_spec option_format, option_threads, option_function, option_nolineno,
    option_full_filenames, option_no_source, option_counts;

struct render_request {
    const struct format *format;
    struct format_options options;
    const char *view; /* Its name. NULL is that of `options`, if the recording has time samples. */
    struct filter filter;
    bool weighs_counts; /* By --counts. */
    bool expects_tear;  /* The failure that left it has been told of. */
};

struct render_totals {
    uint64_t samples; /* In the view. */
    uint64_t lost;
    char counted[128]; /* What the view counts, such as "samples on a CPU". */
    bool is_estimate;
    bool misused;    /* It failed because the request does not fit the recording. */
    size_t failures; /* Inputs that were named as bad, and left out. */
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

/* The same for a merge. What is wrong with single inputs is printed. */
MUST_CHECK bool render_inputs(const struct inputs *inputs, const struct render_request *request,
                              struct output *output, struct render_totals *totals,
                              struct error *error);

/* A recording that shows the progress of its reading. */
struct rendering {
    struct recording recording; /* First, so that a pointer to it is one to the whole. */
    uint64_t size;
    uint64_t quiet_until;
    bool writes_to_terminal, expects_tear;
};

void rendering_init(struct rendering *rendering, const struct inputs *inputs,
                    const struct filter *filter);
void rendering_deinit(struct rendering *rendering);

/* As recording_load, and prints what is wrong with single inputs. */
MUST_CHECK bool rendering_load(struct rendering *rendering, bool keeps_labels, struct error *error);

/* Finds the view of that name, or with NULL the default, for which `*view` is the first choice. */
MUST_CHECK bool render_choose_view(const struct recording *recording, const char *name,
                                   struct view *view, struct error *error);

/* Fails if --counts was given for a view that is not of allocations. */
MUST_CHECK bool render_check_counts(bool weighs_counts, struct view view, struct error *error);

/* Fails if the view needs samples that were not taken. */
MUST_CHECK bool render_check_view(const struct recording *recording, struct view view,
                                  struct error *error);
