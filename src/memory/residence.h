/* What /proc tells of one process's memory, and of what it has written. Amounts are bytes. */
#pragma once

#include "target/process.h"

struct residence {
    int64_t resident, anon;
};

struct writes {
    int64_t all;     /* To files, pipes and sockets alike. */
    int64_t to_disk; /* Page cache that it has dirtied. */
};

/* Quick, and takes none of the process's locks. Fails once its memory is gone. */
bool residence_read(const struct process *process, struct residence *residence);

/* A line of its status, such as "VmHWM"; 0 if there is none. */
int64_t residence_read_status(const struct process *process, const char *key);

/* They include those of the children that it has collected. */
bool residence_read_writes(const struct process *process, struct writes *writes);

/* A hash of the cgroups that it is in, or 0. */
uint64_t residence_read_membership(const struct process *process);

/* The minor faults of all its threads, as bytes; 0 if they cannot be read. */
int64_t residence_read_faults(const struct process *process);

/* Whether it has forked and not called exec since. */
bool residence_is_fork(const struct process *process);

enum fate {
    FATE_ALIVE,
    FATE_KILLED, /* SIGKILL has ended it, or is about to. */
    FATE_ENDED,  /* In another way. */
    FATE_UNKNOWN,
};

/* `exit_watch` is from exit_watch_open, or -1. */
enum fate residence_read_fate(const struct process *process, int exit_watch);

/* Slow: the kernel walks the page tables. `directory` is /proc/PID. */
bool residence_read_sharing(int directory, int64_t *proportional, int64_t *unshared);
