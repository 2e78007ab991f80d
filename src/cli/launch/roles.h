/* What the processes of launch.h share. */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "cli/launch/launch.h"

enum {
    EXIT_SIGNALED = 128 /* A shell adds the signal to this. */
};

/* In memory that all three of our processes map. */
struct launch_board {
    atomic_int keeper, job;
    atomic_bool has_begun; /* The job waits for none of us any more. */
    atomic_int start_failure;
    atomic_int status;   /* -1 until the job has been collected. */
    struct rusage usage; /* Written before `status`. */
};

struct launch_plan {
    const struct launch_options *options;
    void *context; /* For the functions among those. */
    struct launch_board *board;
    pid_t supervisor;
    sigset_t original_mask;
    struct sigaction original_child_action;
};

/* The supervisor sends this to the keeper, with the signal to pass on as its value. */
#define RELAY_SIGNAL SIGRTMAX

/*
 * Starts the job, closes `started`, and stays until the job ends. Unless `gate` is -1, the job
 * writes a byte to `started` and waits for `gate` to hang up, as it does if the recorder dies.
 */
_Noreturn void keeper_run(const struct launch_plan *plan, int started, int gate);

/* Stays until the job and the recorder have ended. Returns the job's status as wait gives it. */
int supervisor_run(const struct launch_plan *plan, pid_t recorder, int keeper_pipe);

/* Each of our processes calls this once the job has inherited what it should. */
void launch_stand_back(const struct launch_plan *plan);
