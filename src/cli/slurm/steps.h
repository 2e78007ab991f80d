/*
 * Starts Sidelight on a job's nodes, in steps that overlap with the job's own.
 *
 * One step for all nodes would be cheapest, but a single node that is dead keeps srun from passing
 * standard input to any, and then makes it cancel the step. One step for each of a thousand nodes
 * is too much for a login node and the controller. So the nodes share a bounded number of steps,
 * and those whose shared step failed to start are each tried once more, alone.
 */
#pragma once

#include "cli/slurm/job.h"

struct slurm_steps {
    const struct slurm_job *job;
    size_t limit;
    const char *executable; /* Its path on the nodes, or NULL to send our own. */

    char *const *words;
    char *own_path;
    uint64_t own_size, patience;
    char *name; /* Of all our steps, and of no others. */
    bool may_linger;
};

/* It cancels the steps that srun could not end. */
void slurm_steps_deinit(struct slurm_steps *steps);

/* For a gather_transport, with a `struct slurm_steps` as the context. */
int slurm_steps_start(void *context, struct gather *gather, char *const *words);

/* Takes from our environment what Slurm's commands would read as options. */
void slurm_clear_environment(void);
