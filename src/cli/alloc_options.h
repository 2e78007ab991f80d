/* --alloc and its kin, for `run`, `watch` and `top`. */
#pragma once

#include "cli/command.h"
#include "recorder/recorder.h"

extern const struct option_spec option_alloc, option_alloc_interval, option_alloc_python;

/* For a command's list of options. */
#define ALLOC_OPTIONS &option_alloc, &option_alloc_interval, &option_alloc_python

/* All zeroes asks for nothing. Release it with alloc_folder_deinit. */
struct alloc_options {
    bool is_wanted;
    struct alloc_folder folder;
    struct error obstacle;
};

/* After sampling_parse. */
MUST_CHECK bool alloc_options_parse(struct alloc_options *options,
                                    const struct recorder_options *recorder,
                                    const struct arguments *arguments, struct error *error);

/*
 * Makes the folder, and tells the recorder's options of it, or of why there is none. Returns
 * whether there is one. `last_resort` is as for alloc_folder_create.
 */
bool alloc_options_prepare(struct alloc_options *options, struct recorder_options *recorder,
                           const char *last_resort);
