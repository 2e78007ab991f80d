/*
 * Starts a command so that nothing that happens to the recorder can reach it.
 *
 *     supervisor    the process that the user started: passes on signals and the exit status
 *       recorder    an ancestor of the whole job, as Yama requires of whoever reads it
 *         keeper    the job's parent, which collects its status and its orphans
 *           job
 *
 * The keeper is there so that the job's parent stays the same when the recorder finishes early or
 * crashes; a job may watch getppid(), or have asked for a signal at its parent's death.
 */
#pragma once

#include <sys/resource.h>

#include "base/error.h"

struct launch_options {
    char **program;
    bool signals_stop_recorder; /* SIGINT, SIGTERM and SIGHUP go to the recorder as well. */
    int captured_output;        /* If not -1: the job's stdout and stderr, shown when it ends. */
    bool reads_no_memory;       /* So a job whose memory is closed to us needs no warning. */
    int *recording;             /* May be NULL. A descriptor for the recorder alone to keep. */
    bool needs_no_streams;      /* We use no inherited descriptor but standard error. */

    /* May be NULL. Called in the recorder, while the job waits to call exec. */
    void (*before_exec)(void *context, pid_t job);
    /* May be NULL. Called in a new process, if SIGKILL has ended the recorder and then the job. */
    void (*salvage)(void *context);
};

/* The job, as the recorder sees it. */
struct launch {
    pid_t supervisor, keeper, job;
    int start_failure; /* An errno, if the command could not be started. */
    int keeper_pipe;   /* It hangs up when the keeper ends. */
    const struct launch_board *board;
    bool refused; /* We may not read the job, and the user has been told why. */
};

/*
 * Calls `record` in the recorder process, with all signals blocked, once the job has been started.
 * Returns the job's exit status in the supervisor, or dies by the job's signal.
 */
int launch_run(const struct launch_options *options,
               void (*record)(void *context, const struct launch *launch), void *context);

/* The job's status as wait gives it, or -1 if it has none yet or the keeper died first. */
int launch_status(const struct launch *launch);

/* Returns when the job has ended, or the keeper has. */
void launch_await_end(const struct launch *launch);

/* Once it has a status: what the job, its orphans and all that they have collected have used. */
const struct rusage *launch_usage(const struct launch *launch);

/* Becomes the command. Returns, as a shell would, only if it cannot be started. */
int launch_unprofiled(char **program);
