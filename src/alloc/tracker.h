/* Decides what is recorded. The inline functions are all that the other allocations cost. */
#pragma once

#include "alloc/tracked.h"

struct tracker_thread {
    uint64_t budget;      /* A smaller allocation is not sampled. */
    uint64_t allocations; /* So far, recorded or not. */
    uint32_t nesting;     /* In a hook, whose own call may come to other hooks. */

    bool is_busy; /* It is recording, so only a signal's handler can come to a hook. */
    uint32_t epoch;
    pid_t tid;
    uint64_t beyond_budget; /* The rest of the way to the next sampled byte, */
    uint64_t beyond_sample; /* and from there to the end of its interval. */
    uint64_t random;
    struct {
        uint64_t address, number;
    } recent[2]; /* The last that were recorded. */
};

#pragma GCC visibility push(hidden)

extern _Thread_local struct tracker_thread this_thread;

/* 0 while every allocation must be looked at, else all ones. */
extern uint64_t tracker_budget_mask;

/* Counts the allocation, if that is all there is to do about it. */
INLINE bool tracker_passes(size_t size)
{
    if (!LIKELY(size < (this_thread.budget & tracker_budget_mask) && !this_thread.nesting))
        return false;
    this_thread.budget -= size;
    this_thread.allocations++;
    return true;
}

/* These keep errno. Frees and unmaps come before the real call, while the address is still ours. */
void *tracker_allocate(void *block, size_t size, enum alloc_kind kind); /* Returns `block`. */
void tracker_free(void *block);
void tracker_map(void *address, size_t length, bool is_counted, bool replaces);
void tracker_unmap(void *address, size_t length);

/* Calls `remap` itself, since another thread may be given the old address at once. */
void *tracker_remap(void *(*remap)(void *, size_t, size_t, int, ...), void *address, size_t length,
                    size_t new_length, int flags, void *new_address);

/* Returns 0 or an errno. EALREADY: it records for another recorder. */
int tracker_start(const char *folder);
void tracker_stop(void);
bool tracker_is_on(void);

/* Call before an exec, and after one that has failed. */
void tracker_note_exec(bool begins);

/* Call when a library has been loaded that may be Python. */
void tracker_seek_python(void);

#pragma GCC visibility pop

/* For a hook's body: makes the call, so that what it allocates through other hooks counts once. */
#define TRACKED_CALL(call, size, kind)                                                             \
    ({                                                                                             \
        this_thread.nesting++;                                                                     \
        void *made = (call);                                                                       \
        this_thread.nesting--;                                                                     \
        tracker_passes(size) ? made : tracker_allocate(made, size, kind);                          \
    })
