/*
 * Brings a Sidelight to each of the pods that were asked for, and has it run a command there.
 *
 * Pods go through the steps of trip.c side by side, --parallel of them at a time. Those of
 * one such wave wait for each other before the command, so that they cover the same period.
 */
#pragma once

#include "cli/kubectl/calls.h"
#include "cli/kubectl/executable.h"

extern const struct option_spec option_pod_container, option_image, option_privilege,
    option_parallel, option_keep, option_dry_run;

/* In their order, though a trip may go back to OFFER. */
enum step {
    STEP_QUEUED,
    STEP_PROBE,
    STEP_OFFER,
    STEP_WATCH,
    STEP_PROBE_INSIDE,
    STEP_REPLACE,
    STEP_UPLOAD,
    STEP_READY,
    STEP_RUN,
    STEP_OVER,
};

/* One pod's way. */
struct trip {
    struct fleet *fleet;
    struct pod pod;
    struct gather_source *source; /* Has the command's answer, or why there is none. */
    struct gather_source *errand; /* Of the other calls. */
    enum step step;
    uint64_t since; /* In this step. */
    uint64_t due;   /* Of the next look at the pod; or 0. */

    size_t rung;
    char *container; /* Ours. */
    bool is_running, is_reused, may_not_reuse;
    struct kubectl_executable executable;
    char *remote_path;
    struct buffer calls; /* Of a dry run. */
};

struct fleet {
    const struct arguments *arguments;
    struct pod_wishes wishes;
    size_t parallel;
    bool is_dry;
    bool labels;  /* The command takes --label. */
    bool endless; /* It runs until it is stopped. */

    struct gather *gather;
    char *const *words;
    yajl_val list;
    VECTOR(struct trip *) trips;
};

/* Fails on wrong usage. The fleet may be deinitialised even then. */
MUST_CHECK bool fleet_init(struct fleet *fleet, const struct arguments *arguments,
                           struct error *error);
void fleet_deinit(struct fleet *fleet);

/* A gather_transport's `start`, whose context is a fleet. A dry run is over when it returns. */
int fleet_start(void *context, struct gather *gather, char *const *words);

/* The gather's `tick`, for a command that adds to it. Returns whether pods are still under way. */
bool fleet_tick(void *context);

/* For the fleet: the first step, the next look at the pod, and the command itself. */
void trip_begin(struct trip *trip);
void trip_watch(struct trip *trip);
void trip_run(struct trip *trip);
