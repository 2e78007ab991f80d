/* Opens perf events on single threads. Nothing here watches a whole CPU or a whole cgroup. */
#pragma once

#include "capture/perf_events.h"

enum perf_failure {
    PERF_GONE,        /* The thread has ended. */
    PERF_REFUSED,     /* probe_means tells why. */
    PERF_UNSUPPORTED, /* Not by this processor, hypervisor or kernel. */
    PERF_NO_ROOM,     /* Out of descriptors or kernel memory. */
};

/* What names the event and its scope. The caller adds how it is to count or sample. */
struct perf_event_attr perf_attributes(const struct perf_event *event);

/*
 * Returns a descriptor, or -1 with `*failure` set. A seccomp filter cannot kill us for it, and it
 * leaves a few descriptors for our other work.
 */
int perf_open(const struct perf_event_attr *attributes, pid_t tid, enum perf_failure *failure);

/* The same, for just while the thread is on that CPU. */
int perf_open_on(const struct perf_event_attr *attributes, pid_t tid, int cpu,
                 enum perf_failure *failure);

enum perf_failure perf_failure_of(int number);

/* Whether a living thread of the process is closed to every event. */
bool perf_is_refused(pid_t pid);

/*
 * Makes the event pass to new threads, and with `to_children` to new processes too. Returns false
 * if they get it against that wish, as they do before Linux 5.13.
 */
bool perf_inherit(struct perf_event_attr *attributes, bool to_children);

/* From Linux 5.13. Before that, the event goes on in the new program. */
void perf_end_at_exec(struct perf_event_attr *attributes);
