/*
 * Every fork, exec and exit below some processes, however brief. The kernel writes them to perf
 * rings, and a thread of ours wakes at once to read each new program's command line.
 */
#pragma once

#include "base/vector.h"

struct birth_event {
    enum {
        BIRTH_FORK,
        BIRTH_EXEC,
        BIRTH_EXIT
    } kind;
    uint64_t time;
    pid_t pid, parent; /* The latter for a fork. */
    char *command;     /* For an exec; just the program's name if it was gone too soon. */
};

typedef VECTOR(struct birth_event) birth_events;

/* NULL if there is no thread for it. Where perf is refused, it never has any events. */
struct births *births_create(void);
void births_destroy(struct births *births);

/* From a moment later on, since the first perf event on a machine is slow to open. */
void births_follow(struct births *births, pid_t pid);

/* Waits for the thread to end. What had happened by then can still be taken. */
void births_stop(struct births *births);

/* In order of time. Free the commands and the list. */
birth_events births_take(struct births *births);
