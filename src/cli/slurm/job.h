/* What Slurm says of a job: whether it runs, whose it is, and on which nodes. */
#pragma once

#include "cli/gather/gather.h"

struct slurm_node {
    char *name;
    int het_group; /* Its part of a heterogeneous job, or -1. */
};

/* All zeroes is an empty one. */
struct slurm_job {
    char *id;                        /* As its processes have it in SLURM_JOB_ID. */
    char *target;                    /* That, with the step that was asked for. */
    VECTOR(struct slurm_node) nodes; /* Those of the step, if there is one. Each is there once. */

    struct buffer parts; /* The ids by which squeue lists its steps, with commas between. */
    char *owner;         /* NULL if it is our own. */

    /* After a failure. */
    bool is_pending, was_interrupted;
};

struct slurm_question {
    const char *wanted; /* As --slurm-job takes it. */
    bool is_task_id;    /* The number means one task, even if it is an array's too. */
    bool may_wait;      /* So the step need not be there yet. */
    uint64_t patience;
};

/* Whether squeue, scontrol and srun are on PATH. */
bool slurm_is_installed(void);

/* Fails, saying what to do, unless the job runs. */
MUST_CHECK bool slurm_job_find(struct slurm_job *job, const struct slurm_question *question,
                               struct error *error);

/* Cancels the job's steps that have this name, and no others. */
MUST_CHECK bool slurm_job_cancel_steps(const struct slurm_job *job, const char *name,
                                       uint64_t patience, struct error *error);

void slurm_job_deinit(struct slurm_job *job);
