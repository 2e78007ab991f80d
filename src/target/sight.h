/* Which processes /proc shows us, and why a job may not be among them. */
#pragma once

#include "target/permission/diagnosis.h"

enum sight_proc {
    SIGHT_PROC_OURS,
    SIGHT_PROC_MISSING,
    SIGHT_PROC_FOREIGN, /* Of another PID namespace: its pids mean other processes to the kernel. */
};

struct sight {
    enum sight_proc proc;
    bool own_pid_namespace; /* Ours is not the machine's first. */
    bool in_container;      /* A guess, which only decides how fixes are worded. */
    bool hidepid;           /* /proc hides from us the processes that we may not read. */
};

/* Found once. */
const struct sight *sight_get(void);

/* Fails, with the fix, unless /proc is mounted and of our PID namespace. Call it before a scan. */
MUST_CHECK bool sight_check(struct error *error);

/* Whether the process exists although /proc does not show it. */
bool sight_is_hidden(pid_t pid);

/* Adds what may keep a job out of sight, if anything. `pid` is the job's, or 0 if unknown. */
void sight_diagnose(pid_t pid, struct diagnosis *diagnosis);

/* For "nothing is in sight": appends the likely cause and its fix, and says whether it did. */
bool sight_explain(struct error *error);
