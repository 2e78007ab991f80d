/* The thread states of all interpreters in a process, and the kernel's threads that own them. */
#pragma once

#include "runtime/python/runtime.h"
#include "runtime/python/walker.h"
#include "target/snapshot.h"

struct python_thread {
    struct python_thread_state state;
    pid_t tid; /* In the process's own PID namespace; 0 if no living thread is known to own it. */
};

struct python_interpreter {
    uint64_t address;
    uint64_t newest_state, newest_ident;
};

/* All zeroes is an empty list. */
struct python_threads {
    VECTOR(struct python_thread) threads; /* Newest interpreter first, then newest thread first. */
    VECTOR(struct python_interpreter) interpreters;
    bool unsettled; /* The lists were changing, or a state still waits for its thread. */

    struct snapshot_plan plan;
};

/* The kernel's threads, by the ids that the process itself sees. */
struct python_tid_set {
    const void *context;
    bool (*contains)(const void *context, pid_t tid);
};

void python_threads_deinit(struct python_threads *list);

/* `snapshot` is scratch. */
void python_threads_read(struct python_threads *list, const struct python_runtime *runtime,
                         struct python_tid_set living, struct snapshot *snapshot);

/* Whether an interpreter or a state has been added since. New ones go to the head of their lists.
 */
bool python_threads_changed(const struct python_threads *list,
                            const struct python_runtime *runtime);

/* A walker that sees the process through `snapshot`. */
struct python_walker python_walker_over(const struct python_runtime *runtime,
                                        struct snapshot *snapshot);
