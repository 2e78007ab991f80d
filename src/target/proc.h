/* The text of /proc. The parsers take a C string and trust none of it. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

typedef VECTOR(pid_t) pid_list;

enum {
    PROC_STAT_START_TIME = 22
};

struct proc_stat {
    char state; /* R, S, D, Z and so on. */
    pid_t parent;
    int cpu;         /* Where it runs, waits or last ran. */
    int exit_status; /* Of a zombie, as wait gives it; -1 if not shown. */
    bool realtime;   /* Its policy outranks every ordinary thread's. */
    uint64_t faults; /* The minor ones, which is all that new memory takes. */
};

/* `runtime` advances only when the thread leaves a CPU and at the scheduler's tick. */
struct proc_schedstat {
    uint64_t runtime;  /* Nanoseconds on a CPU. */
    uint64_t queued;   /* Nanoseconds waiting for one. */
    uint64_t arrivals; /* Times that it was put on one. */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);
bool proc_parse_schedstat(const char *text, struct proc_schedstat *schedstat);

/* The unsigned field of a stat file that proc(5) gives this number, from 4 on. */
bool proc_parse_stat_field(const char *text, int field, uint64_t *value);

/* What follows "KEY:" and its blanks in a status file, or NULL. */
const char *proc_status_value(const char *text, const char *key);

/* Whether a status file's process is in a PID namespace below that of its /proc. */
bool proc_is_nested(const char *text);

/* The last number on the line "KEY:" of a status file, which for NSpid is the innermost id. */
bool proc_parse_status(const char *text, const char *key, int64_t *value);

/* The same, from the file at `path` below `directory`. */
bool proc_read_stat(int directory, const char *path, struct proc_stat *stat);
bool proc_read_status(int directory, const char *path, const char *key, int64_t *value);

/* When the process of /proc/PID began, in clock ticks since the boot; 0 if it is gone. */
uint64_t proc_read_start_time(int directory);

/* Appends the numbered entries of a folder, such as /proc or /proc/PID/task. */
bool proc_list(int directory, const char *path, pid_list *pids);

/* Appends the numbers in a file such as /proc/PID/task/TID/children, or cgroup.procs. */
bool proc_read_pids(int directory, const char *path, pid_list *pids);
