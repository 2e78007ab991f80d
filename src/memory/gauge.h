/*
 * The memory accounts of a cgroup, version 1 or 2, and of the machine. The files stay open: a
 * container's can be reached only through a living process, and matter most when that has died.
 */
#pragma once

#include "analysis/oom_case.h"
#include "target/cgroup_files.h"

enum gauge_file {
    GAUGE_USAGE,
    GAUGE_STAT,
    GAUGE_LIMIT,
    GAUGE_EVENTS, /* On version 1, the highest usage. */
    GAUGE_KERNEL, /* Version 1. */
    GAUGE_SWAP,   /* The rest are of version 2. */
    GAUGE_SWAP_LIMIT,
    GAUGE_PRESSURE,
    GAUGE_GROUP,
    GAUGE_KILLS, /* Of the process's own cgroup, which may lie below the one that has the limit. */
    GAUGE_FILES,
};

/* Of the cgroup with the lowest limit at or above a process's; with none, of its own. */
struct gauge {
    int version;
    char *own_path;
    char *folder; /* In our root, though perhaps by way of the process's. */
    int files[GAUGE_FILES];
    VECTOR(int) stats_below; /* Of the cgroups from the process's own up to this one. */
    int64_t limit;           /* As of the last reading, or NOT_MEASURED. */
    int64_t kills, first_shortages;
    bool was_group; /* At the start, for when the cgroup has gone. */
};

/* What cannot be read is NOT_MEASURED. */
struct gauge_reading {
    int64_t levels[MEMORY_KINDS];
    int64_t swap_room; /* What the cgroup may yet swap out, if the machine has that much. */
};

/* NULL if the process has no memory cgroup that we can reach. */
struct gauge *gauge_create(const struct process *process);
void gauge_destroy(struct gauge *gauge);

/*
 * The kernel brings a cgroup's statistics up to date once it has counted enough changes, and stops
 * counting them at a cgroup below that is due for the same. So call this where they seem stale.
 */
void gauge_refresh(const struct gauge *gauge);

/* These fail, or give NOT_MEASURED, once the cgroup has been removed. */
bool gauge_read(struct gauge *gauge, struct gauge_reading *reading);
int64_t gauge_read_usage(const struct gauge *gauge);
int64_t gauge_read_stall(const struct gauge *gauge); /* Microseconds, in all. */

/* How many processes the OOM killer has taken since the last call, whoever's limit it was. */
int64_t gauge_take_kills(struct gauge *gauge);

/* Whether the cgroup has run into its limit. On version 1 its page cache can do that. */
bool gauge_was_full(const struct gauge *gauge);

bool gauge_kills_together(const struct gauge *gauge);

struct machine_memory {
    int64_t total, available, swap_free, shmem;
};

bool machine_read_memory(struct machine_memory *machine);

/* Since the boot, in any cgroup. */
int64_t machine_read_kills(void);
