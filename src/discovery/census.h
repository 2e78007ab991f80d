/*
 * The processes in sight at one moment, as a tree. Taking it costs one small file of each. All else
 * is found out on demand, and a process's memory is read only once its files look like a runtime's.
 */
#pragma once

#include "base/map.h"
#include "discovery/runtime_probe.h"
#include "target/identity.h"
#include "target/role.h"

struct resident {
    pid_t pid, parent_pid;
    uint64_t start_time; /* With the pid, it tells this process from any later one. */
    uint64_t rss_bytes;
    struct resident *parent; /* Or NULL. */
    struct resident *end;    /* Those from the next one up to here are its descendants. */
    bool is_our_ancestor;

    /* Set by census_examine; the last three only where there is a runtime. */
    bool examined, described;
    struct runtime_probe runtime;
    enum role role;
    struct identity identity;
    char *command;

    /* For census_update. */
    bool is_followed;           /* The caller needs to learn no more about it. */
    uint64_t program, activity; /* They change with an exec; and whenever it has run. */
    uint64_t program_seen, check_due, reexamine_due;
};

/* All zeroes is an empty one. */
struct census {
    VECTOR(struct resident)
    residents; /* Depth first, by pid. No kernel thread or zombie, nor we. */
    struct map by_pid;
    struct map plain_executables; /* For the probe. */
    uint64_t check_due;           /* After census_update: the earliest of its residents'. */
};

/* Replaces the residents. */
void census_take(struct census *census);

/*
 * The same, but it keeps what is known of those that stay. The longer one has run its program, the
 * less often it is checked for another, so it may be some seconds out of date.
 */
void census_update(struct census *census, uint64_t now);

void census_clear(struct census *census);
void census_deinit(struct census *census);

struct resident *census_find(const struct census *census, pid_t pid);

/* Returns whether it has a runtime. Only the first call costs anything. */
bool census_examine(struct census *census, struct resident *resident);

/* The same for a process that the user has named, whose memory is searched whatever its files. */
bool census_examine_named(struct census *census, struct resident *resident);

/* Sets the identity and command of one with no runtime. Fails if it has ended. */
bool census_describe(struct resident *resident);

/* Of any resident; "" if it has ended. */
const char *census_command(struct resident *resident);

/* As process_init, but fails too if the pid has passed to another process. */
bool census_open(const struct resident *resident, struct process *process);
