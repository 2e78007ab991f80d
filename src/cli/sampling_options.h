/* The options of the commands that look at a live job. */
#pragma once

#include "analysis/view.h"
#include "cli/targets.h"
#include "recorder/recorder.h"

extern const struct option_spec option_rate, option_gil, option_idle, option_async, option_engine,
    option_label, option_native, option_kernel, option_sampled_event, option_period,
    option_plumbing, option_nonblocking, option_type_check;

/* All zeroes may be deinitialised. */
struct sampling {
    struct recorder_options recorder;
    struct targets targets;
    bool gil_only;
    bool outlasts_refusal; /* Targets whose stacks are closed to us are followed all the same. */

    VECTOR(struct journal_label) labels;
    perf_event_list events;
    char *title;
    struct identity identity; /* What all the targets share. */
};

/* Reads whichever of the options above the command takes, and the target. */
MUST_CHECK bool sampling_parse(struct sampling *sampling, const struct arguments *arguments,
                               struct error *error);
void sampling_deinit(struct sampling *sampling);

/* For a recording: as targets_find, unless there is a program, and fills in title and identity. */
MUST_CHECK int sampling_find(struct sampling *sampling);

/* For before a launch: fails if the engine or an event that was named cannot be had. */
MUST_CHECK bool sampling_check_engine(const struct sampling *sampling, struct error *error);

/* Says what the engines cannot give, and if they stop the job. */
void sampling_announce(const struct sampling *sampling, const struct engines *engines);

/* Whether stacks should say which process they are from. */
bool sampling_has_several(const struct sampling *sampling);

/* Which samples --idle and --gil ask for. */
struct view sampling_view(const struct sampling *sampling);

/* The user's label for `key`, or NULL. */
const char *sampling_label(const struct sampling *sampling, const char *key);

/* Adds the targets to the family and attaches. It also lifts our limit on open files. */
MUST_CHECK bool sampling_attach(const struct sampling *sampling, struct family *family,
                                struct error *error);

/* As message_failure; under py-spy's name, with the words that its callers look for. */
int sampling_failure(const struct sampling *sampling, const struct error *error);
