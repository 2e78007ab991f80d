/* Which container a process is in. No runtime is asked: the traces are in /proc. */
#pragma once

#include "target/cgroup.h"
#include "target/process.h"

/* Each is a string to free, or NULL. */
struct container {
    char *id;
    char *name; /* In its pod. */
};

struct container container_of(const struct process *process, const struct cgroup_paths *groups,
                              bool in_pod);
