/* The control groups of a process, and the processes of a control group; versions 1 and 2. */
#pragma once

#include "base/map.h"
#include "target/proc.h"

/* A path for each hierarchy, as seen from our cgroup namespace. All zeroes is an empty list. */
struct cgroup_paths {
    VECTOR(const char *) all;
    struct buffer text;
};

/* From /proc/PID, which `directory` is. Anyone may read these. */
void cgroup_paths_read(struct cgroup_paths *paths, int directory);
void cgroup_paths_deinit(struct cgroup_paths *paths);

/* Whether one of them is `group`, or lies below it. Slashes at either end do not matter. */
bool cgroup_paths_within(const struct cgroup_paths *paths, const char *group);

/* Whether one of them has a step called `name`. */
bool cgroup_paths_pass(const struct cgroup_paths *paths, const char *name);

/* The longest, or "/". */
const char *cgroup_paths_longest(const struct cgroup_paths *paths);

/* Adds the pids in and below a folder to `members`. Fails unless it is in a cgroup file system. */
bool cgroup_list_members(const char *folder, struct map *members);
bool cgroup_list_pids(const char *folder, pid_list *pids);
