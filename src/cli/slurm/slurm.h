/* --slurm-job for `record` and `dump`: whether it means this node or all, and reaching them. */
#pragma once

#include "cli/gather/commands.h"

extern const struct option_spec option_this_node, option_slurm_steps, option_node_executable;

/* For a command's list of options. */
#define SLURM_OPTIONS                                                                              \
    &option_this_node, &option_timeout, &option_slurm_steps, &option_node_executable

struct slurm_command {
    int (*run_here)(const struct arguments *arguments);
    int (*gather)(const struct arguments *arguments, const struct gather_transport *transport);
    /* Fails on wrong usage, which should not have to wait for Slurm. */
    bool (*check)(const struct arguments *arguments, struct error *error);
};

/* Runs the command here, as the remote end of a gathering if that is asked, or on a job's nodes. */
int slurm_dispatch(const struct arguments *arguments, struct slurm_command command);
