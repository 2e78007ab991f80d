/*
 * Follows some processes, and adds up what the kernel has charged to them. It needs no permission
 * and keeps no descriptor; a process is known by its pid and start time.
 *
 * A process that ends takes its accounts with it, so we look at intervals. If its parent collects
 * it, its time and faults show again among the parent's for its children, with those of processes
 * that we never saw. So a process's children are taken to have used the greater of that figure and
 * of what we saw of them. Switches are kept only by thread, and those since the last look are lost.
 */
#pragma once

#include <sys/resource.h>

#include "base/map.h"
#include "target/proc.h"

enum usage_item {
    USAGE_CPU, /* These three in nanoseconds. /proc rounds the last two down to clock ticks. */
    USAGE_USER,
    USAGE_SYSTEM,
    USAGE_MINOR_FAULTS,
    USAGE_MAJOR_FAULTS,
    USAGE_SWITCHES,
    USAGE_ITEMS
};

struct usage {
    uint64_t of[USAGE_ITEMS];
};

struct thread_switches {
    pid_t tid;
    uint64_t count;
};

struct account {
    pid_t pid, parent;
    uint64_t start_time;
    bool has_ended; /* It is a zombie. */
    bool is_gone;

    struct usage own;
    struct usage collected; /* Its children's, as the kernel has it. */
    struct usage departed;  /* The same as we saw it. */
    VECTOR(struct thread_switches) threads;
};

/* All zeroes is an empty one. */
struct accounts {
    /* Set by the caller. */
    bool follows_children;
    bool reads_switches; /* Which costs a file for each thread. */
    pid_t adopter;       /* Or 0. Its children are followed, though it is not. */

    VECTOR(struct account) members;
    struct map by_pid;     /* To an index in `members`, plus 1. */
    struct map seen;       /* The pids in /proc at the last look. */
    struct usage departed; /* Of members that had no parent among the members. */
    struct usage baseline;
};

void accounts_deinit(struct accounts *accounts);

/* Adding a member again changes nothing. */
void accounts_add(struct accounts *accounts, pid_t pid, uint64_t start_time);

/* Brings the members and their usage up to date. */
void accounts_look(struct accounts *accounts);

/* Looks, and counts from here on. */
void accounts_begin(struct accounts *accounts);

/* The last look, when `job` has ended and the adopter has told us what all its children used. */
void accounts_settle(struct accounts *accounts, pid_t job, const struct rusage *used);

/* Between accounts_begin and the last look. */
struct usage accounts_total(const struct accounts *accounts);

/* One that had not ended at the last look, or 0. */
pid_t accounts_living(const struct accounts *accounts);

/* Appends the threads that the members have now. */
void accounts_list_threads(const struct accounts *accounts, pid_list *threads);
