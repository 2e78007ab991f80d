/* The CPU limits of the cgroups that some processes are in, and how often they were reached. */
#pragma once

#include "target/cgroup_files.h"

struct throttle_counts {
    uint64_t periods; /* In which the cgroup had something to run. */
    uint64_t throttled_periods;
    uint64_t throttled_time; /* Nanoseconds, summed over the CPUs. */
};

struct cpu_limit {
    struct cgroup_files files;
    struct process *process; /* Owned, if the files are in its root. */
    uint64_t quota, period;  /* Nanoseconds, as last seen. */
    struct throttle_counts first, last;
};

/* All zeroes is an empty one. */
struct throttling {
    VECTOR(struct cpu_limit) limits; /* Each cgroup comes once. */
    VECTOR(char *) memberships;      /* The texts of /proc/PID/cgroup that have been dealt with. */
    pid_t unread;                    /* A process whose cgroup is out of reach, or 0. */
};

void throttling_deinit(struct throttling *throttling);

/* Adds the process's cgroup and those above it that are in sight, if they have a limit now. */
void throttling_add(struct throttling *throttling, pid_t pid);

/* A container's cgroup goes with the container, and then keeps the figures of the last look. */
void throttling_look(struct throttling *throttling);

/* Looks, and counts from here on. */
void throttling_begin(struct throttling *throttling);

struct throttle_counts cpu_limit_counts(const struct cpu_limit *limit);
