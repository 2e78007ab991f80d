/* What a Python or Java process does for its job, as its command line tells. */
#pragma once

#include "target/process.h"

enum role {
    ROLE_NONE,
    ROLE_LAUNCHER,     /* It is Python itself, and starts the processes that do the work. */
    ROLE_FLYTE_TASK,   /* It runs the user's code, or has been forked by one that does. */
    ROLE_TASK_MANAGER, /* Flink's. */
};

/* If `name` is given, it becomes a TaskManager's own name to free, or NULL. */
enum role role_of(const struct process *process, char **name);
