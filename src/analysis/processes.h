/* The processes of a recording. One that calls exec stays one; a pid that is used again is two. */
#pragma once

#include "profile/records.h"

#define NOT_MEASURED ((int64_t)-1)

/* One more than an index into `processes.all`; 0 is no process. */
typedef uint32_t process_id;

struct recorded_process {
    uint32_t part; /* Which recording of a merge it is in. Each has its own pids. */
    int64_t pid;
    int64_t ppid;     /* The first one seen. These three may be NOT_MEASURED. */
    int64_t cpu_time; /* Nanoseconds. */
    int64_t peak_rss_bytes;
    const char *command; /* The last one seen. These two belong to the tables, and may be NULL. */
    const char *runtime;
    labels_id labels; /* The last ones seen. */
    uint64_t start, end;
    bool ended;
    process_id parent;      /* Set by processes_link. Following it always comes to an end. */
    process_id predecessor; /* The earlier owner of the pid. */
};

/* All zeroes is an empty one. */
struct processes {
    VECTOR(struct recorded_process) all; /* In the order first seen. */
    struct map latest_by_pid;
};

void processes_deinit(struct processes *processes);

/* These pass over records that are not about a process. */
void processes_add_event(struct processes *processes, uint32_t part, const struct tables *tables,
                         const struct event *event);
void processes_add_counter(struct processes *processes, uint32_t part, const struct tables *tables,
                           const struct counter *counter);

/* Finds each process's parent, once all are known. */
void processes_link(struct processes *processes);

/* Who had the pid at that time. */
process_id processes_find(const struct processes *processes, uint32_t part, int64_t pid,
                          uint64_t time);

struct recorded_process *processes_get(const struct processes *processes, process_id id);
