/* A live process. It is only ever read: nothing here traces, stops, signals or writes to it. */
#pragma once

#include <time.h>

#include "base/error.h"
#include "target/mappings.h"
#include "target/memory.h"
#include "target/proc.h"

enum {
    PROCESS_MARK_SIZE = 16
};

/* It refers to itself, so it stays where it was initialised. */
struct process {
    pid_t pid;
    int directory; /* /proc/PID, which keeps meaning this process if the pid is reused. */
    bool has_own_pid_namespace;
    struct memory memory;

    pid_t reader;    /* A living thread, to read through: the first may exit before the others. */
    int memory_file; /* /proc/PID/mem, where process_vm_readv is filtered out; else -1. */
    clockid_t cpu_clock;

    /* The random bytes that the kernel gives each program that it starts, and their address. */
    uint64_t mark_address;
    uint8_t mark[PROCESS_MARK_SIZE];
};

enum process_change {
    PROCESS_UNCHANGED,
    PROCESS_REPLACED, /* It has called exec, or its memory has been closed to us. */
    PROCESS_ENDING,   /* Its memory is going, which can take seconds. Check again later. */
    PROCESS_ENDED,
};

/*
 * Fails with ESRCH if there is no such process or it is a zombie, and with EPERM if /proc hides it.
 * A thread's id gives its process.
 */
MUST_CHECK bool process_init(struct process *process, pid_t pid, struct error *error);
void process_deinit(struct process *process);

/*
 * Gains access to the memory of the program that the process runs now. EPERM is a refusal, and its
 * message gives the causes and the fix.
 */
MUST_CHECK bool process_open_memory(struct process *process, struct error *error);

/* What has happened since process_open_memory. One system call if nothing has. */
enum process_change process_check(struct process *process);

bool process_is_alive(const struct process *process);

/* The sum of `runtime` in struct proc_schedstat over its threads, the dead ones too. */
bool process_cpu_time(const struct process *process, uint64_t *nanoseconds);

/* These take the name of a file in /proc/PID. A link is "" if it cannot be read; free it. */
int process_open(const struct process *process, const char *name, int flags);
bool process_load(const struct process *process, const char *name, size_t limit,
                  struct buffer *text);
char *process_link(const struct process *process, const char *name);

bool process_mappings(const struct process *process, mapping_list *mappings);
