/* A job's memory: its limit, how much of each kind is in use, and which process each byte is due
 * to. */
#pragma once

#include "memory/climb.h"
#include "memory/gauge.h"
#include "memory/growth.h"
#include "memory/survey.h"

/* It refers to itself, so it stays where it was initialised. */
struct budget {
    holder_list holders; /* Parents first. */
    struct gains gains;
    struct growth growth;
    pid_list ours; /* Sidelight's own processes. */

    VECTOR(struct gauge *) gauges; /* One for each cgroup that a process of the job is in. */
    struct gauge *gauge;           /* That with the lowest limit, or NULL. */
    /* Its accounts are the job's. Else others use that cgroup freely, and we add up processes. */
    bool is_whole;
    bool is_gone; /* It has been removed. */
    struct gauge_reading reading;
    bool is_stale; /* It does not add up to the usage. */
    int64_t usage;
    struct machine_memory machine;
    int64_t machine_kills;

    /* As of the last budget_apply. */
    int64_t levels[MEMORY_KINDS];
    int64_t limit; /* Or NOT_MEASURED. */
    struct climb climb;
    int64_t spike; /* Anonymous memory that came and went between the last two readings. */

    struct tmpfs_mounts mounts;
    struct tmpfs_files files;
    struct holder *last_writer;
    int64_t settled_shmem, unheld_anon; /* NOT_MEASURED until the first reading. */
    int64_t listed_unheld;
    uint64_t shmem_settled_at, copies_settled_at;
    uint64_t job_start; /* Nanoseconds of Unix time. */

    struct survey *survey;
    bool wants_sharing;
    int64_t searched_shmem;
    uint64_t survey_due, rested_at;

    bool has_fall; /* Some process has less than at the reading before. */
    uint64_t read_at, gauge_read_at, machine_read_at, kills_read_at, listed_at, last_kin;
};

void budget_init(struct budget *budget, struct growth growth);
void budget_deinit(struct budget *budget);

/* `process` is borrowed until holder_end. `was_there`: it is older than the recording. */
struct holder *budget_add(struct budget *budget, const struct process *process, pid_t parent,
                          const char *command, bool was_there, uint64_t now);

/* The living one with that pid, or NULL. */
struct holder *budget_find(const struct budget *budget, pid_t pid);

/* Finds the holder's cgroup again, as after an exec. */
void budget_place(struct budget *budget, struct holder *holder, uint64_t now);

/*
 * A look has three steps. The kernel counts a kill before it sends the signal, so if a reading
 * shows the victim's memory gone, the count that is taken after it shows the kill. Then apply only
 * the gains, and the budget stands as it did at the kill.
 */
void budget_read(struct budget *budget, uint64_t moved_since, uint64_t now);
int64_t budget_take_kills(struct budget *budget, uint64_t now);
void budget_apply(struct budget *budget, bool only_gains, uint64_t now);

struct headroom {
    int64_t bytes, of;
    bool is_of_limit; /* Else of the machine's memory. */
};

struct headroom budget_headroom(const struct budget *budget);
