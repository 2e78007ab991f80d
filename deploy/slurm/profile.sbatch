#!/bin/sh
# Profiles every rank of a job, and leaves one report of them all in out/JOB.html.
#
#     sbatch --nodes=2 --ntasks=4 profile.sbatch python train.py
#
# The nodes must share this folder, and have sidelight on PATH.
#SBATCH --job-name=profiled
set -u

# `run` passes on each rank's signals and exit status, so the job ends as it would have.
srun sidelight run -o 'out/%j/%r' -- "$@"
status=$?

# A job that is cancelled or runs out of time may not get here. Its recordings are kept, and the
# same commands work later.
sidelight report "out/$SLURM_JOB_ID" -o "out/$SLURM_JOB_ID.html"
sidelight report "out/$SLURM_JOB_ID"
exit $status
