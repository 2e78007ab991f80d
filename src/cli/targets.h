/* From what the user typed to the processes that are meant. */
#pragma once

#include "cli/command.h"
#include "discovery/selection.h"

extern const struct option_spec option_pid, option_match, option_container, option_cgroup,
    option_flyte, option_slurm_job, option_rank, option_flink, option_all, option_wait,
    option_subprocesses;

/* For a command's list of options. */
#define TARGET_OPTIONS                                                                             \
    &option_pid, &option_match, &option_container, &option_cgroup, &option_flyte,                  \
        &option_slurm_job, &option_rank, &option_flink, &option_all, &option_wait

enum targets_use {
    TARGETS_TO_SAMPLE,  /* One job or more, and only what we can sample. */
    TARGETS_TO_EXAMINE, /* The same, but there may be none. */
    TARGETS_TO_LIST,    /* However many there are. */
};

struct target {
    pid_t pid;
    uint64_t start_time; /* 0 for a pid that is passed on as it was typed, and may not exist. */
};

/* All zeroes may be deinitialised. */
struct targets {
    enum targets_use use;
    struct selector selector;
    char **program; /* To launch, or NULL. It ends with NULL. */
    bool as_py_spy, subprocesses;
    bool waits;
    bool is_gathered;  /* Another Sidelight asks, and may be asking many. */
    uint64_t patience; /* 0 for no limit. */

    /* Set by targets_find. */
    VECTOR(struct target) found;
    bool takes_workers;   /* What starts below them belongs too, as if by -s. */
    bool has_workers;     /* And there is some already. */
    bool was_stopped;     /* It failed because a signal ended the wait. */
    struct error absence; /* With TARGETS_TO_EXAMINE: why none was found, which is not printed. */
    struct census census; /* Empty if the pids were enough. */
};

/* Fails on wrong usage. */
MUST_CHECK bool targets_parse(struct targets *targets, enum targets_use use,
                              const struct arguments *arguments, struct error *error);
void targets_deinit(struct targets *targets);

/*
 * Where there is no program: finds the processes, waiting if asked to. It says which it took or why
 * none, and returns the exit status.
 */
MUST_CHECK int targets_find(struct targets *targets);

/*
 * Finds the processes and calls `visit`, whose exit status it returns. A program is launched,
 * visited once it is under way, and waited for; the status is then the program's.
 */
int targets_visit(struct targets *targets, int (*visit)(void *context), void *context);
