/* Whose a process is: its container, pod and job. These become its labels. */
#pragma once

#include "target/process.h"

enum identity_key {
    IDENTITY_CONTAINER,
    IDENTITY_CONTAINER_NAME,
    IDENTITY_POD,
    IDENTITY_NAMESPACE,
    IDENTITY_JOB,
    IDENTITY_ARRAY_TASK,
    IDENTITY_STEP,
    IDENTITY_NODE,
    IDENTITY_RANK,
    IDENTITY_WORLD_SIZE,
    IDENTITY_FLYTE_PROJECT,
    IDENTITY_FLYTE_DOMAIN,
    IDENTITY_FLYTE_EXECUTION,
    IDENTITY_FLYTE_TASK,
    IDENTITY_FLYTE_ACTION,
    IDENTITY_FLYTE_INDEX,
    IDENTITY_FLYTE_ATTEMPT,
    IDENTITY_TASK_MANAGER,
    IDENTITY_KEYS,
};

/* All zeroes is an empty one. */
struct identity {
    char *values[IDENTITY_KEYS]; /* Owned; NULL where there is none. */
    bool has_variables;          /* Some of them come from its own environment. */
};

const char *identity_label(enum identity_key key);

/* Replaces `identity`. Of the environment, it takes only the variables that it lists by name. */
void identity_read(struct identity *identity, const struct process *process);
void identity_deinit(struct identity *identity);

/*
 * A worker that has been started with a bare environment, or has written its title over it, still
 * belongs to its parent's job. This fills in what such a one lacks.
 */
void identity_inherit(struct identity *identity, const struct identity *parent);

/* Whether both have this value, and it is the same. */
bool identity_shares(const struct identity *one, const struct identity *other,
                     enum identity_key key);
