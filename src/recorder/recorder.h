/* The loop: at each tick look, observe and write, until told to stop. */
#pragma once

#include "base/futex.h"
#include "recorder/allocations.h"
#include "recorder/journal.h"
#include "recorder/lineage.h"
#include "recorder/memory_watch.h"
#include "recorder/phases.h"
#include "recorder/sampler.h"
#include "recorder/sources.h"
#include "recorder/tasks.h"

/* Where records go. All of it is called from the thread that runs the recorder. */
struct recorder_output {
    struct sink sink;
    /* These take the sink's context, and may be NULL. A failure to flush ends the recording. */
    bool (*flush)(void *context, struct error *error);
    void (*end_segment)(void *context); /* The tables are emptied next. */
    /* If set, every sample so far is written and flushed this often, for a live display. */
    uint64_t live_interval;
    bool (*is_full)(void *context); /* Whether the segment should end now. May be NULL. */
    /* Told, in lines, when memory gets low and of each OOM kill. May be NULL. */
    void (*alarm)(void *context, const char *verdict);
    /* If set, it is told of each failure to flush, and sampling goes on for the alarm's sake. */
    void (*complain)(void *context, const struct error *error);
    void *alarm_context; /* For both. */
    /* With `live_interval`: asked at each tick whether to do that now. May be NULL. */
    bool (*wants_cut)(void *context, uint64_t now);
};

struct recorder_options {
    struct journal_heading heading; /* The engine's name is filled in. */
    struct engine_wishes wishes;
    struct allocation_wishes allocations;
    uint64_t duration; /* 0 for no limit. */
    bool subprocesses;
    bool keeps_source;
    bool keeps_current; /* The output is never far behind, since we may be killed at any time. */
    bool tasks;         /* Sample suspended asyncio tasks too. */
    bool memory;        /* And the processes that live for less than a tick. */
    struct termination_log termination_log; /* Its path may be NULL. */
};

enum recorder_end {
    RECORDER_STOPPED,
    RECORDER_TIME_UP,
    RECORDER_JOB_ENDED,
    RECORDER_FAILED,
};

/* It refers to itself, so it stays where it was initialised. */
struct recorder {
    struct recorder_options options;
    struct engines engines;
    struct tables tables;
    struct family family; /* Add the targets before running. */
    struct journal journal;
    struct task_sampler tasks;
    struct sources sources;
    struct memory_watch memory;
    struct lineage lineage;
    struct phase_tracker phases;
    struct allocations allocations;
    struct recorder_output output;
    size_t segment_limit;
    uint64_t saved_until; /* With `keeps_current`: the output has all from before this time. */
    struct error warning; /* After recorder_run: why some threads had no events, or empty. */

    /* For other threads. */
    atomic_uint stopping;
    atomic_bool has_ticked;
    atomic_uint_least64_t kept, lost; /* Samples, as of the last flush. */
};

/* Fails as engines_choose does, and may be deinitialised then. */
MUST_CHECK bool recorder_init(struct recorder *recorder, const struct recorder_options *options,
                              struct error *error);
void recorder_deinit(struct recorder *recorder);

/* If the family has just gained its first JVM, adds the engine that this needs, and says so. */
bool recorder_serve_jvms(struct recorder *recorder);

/* Samples until the end. `error` is set for RECORDER_FAILED. Once only. */
enum recorder_end recorder_run(struct recorder *recorder, struct recorder_output output,
                               struct error *error);

/* From any thread. */
void recorder_stop(struct recorder *recorder);

/* After recorder_run: says how the job ended, as journal_outcome does, and flushes. */
MUST_CHECK bool recorder_finish(struct recorder *recorder, bool ended, int status,
                                struct error *error);
