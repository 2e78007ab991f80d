/* What `run` and `watch` share: the folder, the recording in it, and the reports made from that. */
#pragma once

#include "cli/alloc_options.h"
#include "cli/recording_file.h"
#include "cli/render.h"
#include "cli/session.h"

extern const struct option_spec option_folder, option_max_size, option_termination_log,
    option_title;

/* For a command's list of options. */
#define JOB_FOLDER_OPTIONS                                                                         \
    &option_folder, &option_title, &option_max_size, &option_no_source, &option_rate,              \
        &option_async, &option_engine, &option_label, &option_nonblocking, &option_native,         \
        &option_kernel, &option_sampled_event, &option_period, &option_plumbing, ALLOC_OPTIONS,    \
        &option_termination_log

struct job_folder {
    struct sampling sampling;
    struct alloc_options alloc;
    const char *pattern; /* As the user gave it, or NULL. */
    uint64_t max_size;   /* 0 for no limit. */

    /* Set by job_folder_create. */
    char *path;
    char *real_path; /* Absolute and without links, or NULL. */
    int descriptor;  /* The job may rename the folder, so all goes through this. */
    bool is_new;
    char *recording_path;
    struct place log; /* Of the termination log, if its folder is there. */
    struct recording_file *recording;
    bool is_stuck; /* A thread that we cannot end may still use the recording. */
};

/* Fails on wrong usage, and may be deinitialised then. */
MUST_CHECK bool job_folder_parse(struct job_folder *folder, const struct arguments *arguments,
                                 struct error *error);
void job_folder_deinit(struct job_folder *folder);

/* For before a wait: fails if the folder plainly cannot be written. It makes nothing. */
MUST_CHECK bool job_folder_check(const struct job_folder *folder, struct error *error);

/* After sampling_find: makes the folder and an empty recording. */
MUST_CHECK bool job_folder_create(struct job_folder *folder, struct error *error);

/* The folder for the caller to close: the one that we made, or its successor if the job removed it.
 */
int job_folder_open(const struct job_folder *folder);

/* Undoes that, for a job that never began. */
void job_folder_remove(const struct job_folder *folder);

/* Starts sampling into the recording. */
MUST_CHECK bool job_folder_start(const struct job_folder *folder, struct session *session,
                                 struct error *error);

/*
 * Writes the reports from what has been recorded so far, each whole or not at all, and says so.
 * Sampling may be going on.
 */
MUST_CHECK bool job_folder_report(const struct job_folder *folder, struct error *error);

/* Destroys the session, which has finished or is NULL, so that the reports can have its memory. */
void job_folder_stop(struct job_folder *folder, struct session **session);

/* After that: writes the final reports. */
MUST_CHECK bool job_folder_conclude(const struct job_folder *folder, struct error *error);

/* For a recorder that was killed: prints any verdict that can be inferred, and writes the reports.
 */
MUST_CHECK bool job_folder_salvage(const struct job_folder *folder, struct error *error);
