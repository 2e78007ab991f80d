/* The files of the cgroup that counts a process's memory or CPU time, on cgroup v1 and v2. */
#pragma once

#include "target/process.h"

enum cgroup_controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
};

struct cgroup_files {
    enum cgroup_controller controller;
    int version;
    char *path; /* As /proc/PID/cgroup would give it. */
    char *folder;
    size_t mount_length;           /* Of the part of `folder` that is the mount point. */
    const struct process *process; /* If set, the folder is in this one's root and not in ours. */
};

enum cgroup_search {
    CGROUP_FOUND,
    CGROUP_NOT_MOUNTED,
    CGROUP_UNNAMED,       /* Our cgroup namespace hides the names that lead to it from the mount. */
    CGROUP_NO_CONTROLLER, /* None of its cgroups has the controller. */
    CGROUP_CLOSED,        /* They are mounted where we may not look. */
};

/* Looks among our mounts, then the process's: a container has only its own cgroup mounted. */
enum cgroup_search cgroup_files_find(struct cgroup_files *files, const struct process *process,
                                     enum cgroup_controller controller);
void cgroup_files_deinit(struct cgroup_files *files);

/* Moves to the cgroup above. Fails at the top of what is mounted. */
bool cgroup_files_ascend(struct cgroup_files *files);

/* As file_load, for a name such as "memory.stat". */
bool cgroup_files_load(const struct cgroup_files *files, const char *name, size_t limit,
                       struct buffer *contents);

/* A descriptor for reading, or -1. It stays good when the process has gone. */
int cgroup_files_open(const struct cgroup_files *files, const char *name);
