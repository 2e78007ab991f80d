/*
 * The ledger of a job's live allocations. It takes each allocation and free, and writes their sums
 * by stack and step of time, as docs/recording-format.md describes. One thread makes all calls.
 *
 * Times are those of records: nanoseconds since the recording began. Ids belong to the recorder's
 * tables as they are at the call. The events of one process must come in the order in which they
 * happened; an allocation at a live address frees what was there, and a free of an unknown address
 * is passed over, so a lost event does no lasting harm.
 */
#pragma once

#include "profile/records.h"

struct ledger;
struct ledger_process;

/* Each has a name, which becomes the label `allocator`. */
enum allocator {
    ALLOCATOR_MALLOC,
    ALLOCATOR_CALLOC,
    ALLOCATOR_REALLOC, /* Free the old block first. */
    ALLOCATOR_ALIGNED, /* posix_memalign, aligned_alloc, memalign, valloc and pvalloc */
    ALLOCATOR_NEW,
    ALLOCATOR_PYTHON, /* One object, or a PyMem_Malloc. */
    ALLOCATOR_MMAP,   /* These two make ranges, which only ledger_unmap frees. */
    ALLOCATOR_MREMAP, /* Unmap the old range first. */
    ALLOCATORS,
};

struct allocation {
    uint64_t address; /* Not 0. */
    uint64_t size;    /* As asked for. */
    /* What it stands for: if it was sampled with the chance p, size / p and 1 / p. */
    uint64_t bytes;
    double count;
    uint64_t time;    /* It dates the peak, so the time of draining is good enough. */
    labels_id labels; /* The thread's. */
    stack_id stack;
    enum allocator allocator;
};

/* `tables` outlives the ledger. `sink` needs all its callbacks. */
struct ledger *ledger_create(struct tables *tables, struct sink sink);

/* Writes nothing, and frees the processes that have not ended. Takes NULL. */
void ledger_destroy(struct ledger *ledger);

/*
 * Opens a process's account. `mean` is the mean of bytes between samples, or 0 if all is recorded.
 *
 * The child of a fork begins like any other process, with nothing. What it inherits stays its
 * parent's, as the pages do until they are written to, so a job's total counts it once.
 */
struct ledger_process *ledger_begin(struct ledger *ledger, pid_t pid, labels_id labels,
                                    uint64_t mean, uint64_t now);

/* For when the process's labels have changed, as on exec. A segment's turn needs no call. */
void ledger_relabel(struct ledger_process *process, labels_id labels);

/* A hint that a block at this address will soon be allocated or freed. */
void ledger_prefetch(const struct ledger_process *process, uint64_t address);

/* Fails, and takes no note of it, if the ledger has as many blocks or mappings as it can hold. */
bool ledger_allocate(struct ledger_process *process, const struct allocation *allocation);

/*
 * `temporary`: the thread that frees the block allocated it, and has made at most one other
 * allocation since. That is memray's rule. Allocations that were not sampled count too, so only the
 * thread itself can tell.
 */
void ledger_free(struct ledger_process *process, uint64_t address, bool temporary);

/* Frees the parts of any ranges that lie within this one. */
void ledger_unmap(struct ledger_process *process, uint64_t address, uint64_t length,
                  bool temporary);

/* Frees all that the process has. The account stays open for the new program. */
void ledger_exec(struct ledger_process *process);

/*
 * Closes the account and frees `process`. What is alive is what `leaks` shows. So call this when
 * the process has died, when tracking stops, or as soon as its interpreter is finalising, and pass
 * over later events: finalisation frees the very globals that users look for.
 */
void ledger_end(struct ledger_process *process, uint64_t now);

/* After each drain. Looks, at a bounded cost, at how much of the large blocks is resident. */
void ledger_tick(struct ledger *ledger, uint64_t now);

/* Ends a step of time and writes it. Call before each flush of the recording, and at its end. */
void ledger_flush(struct ledger *ledger, uint64_t now);

/* Call just before the tables are emptied. It flushes, and copies the names that it still needs. */
void ledger_end_segment(struct ledger *ledger, uint64_t now);

/* What is alive of one stack's allocations, in all threads. */
struct ledger_holding {
    stack_id stack;
    uint64_t bytes, count;
    uint64_t untouched; /* The part of `bytes` that was reserved and is not resident. */
};

struct ledger_holdings {
    uint64_t bytes, untouched; /* Of the whole process. */
    bool estimated;
    size_t count;
    struct ledger_holding largest[3]; /* By resident bytes, the largest first. */
};

/* For a live process, or as of its end for one that ended lately. False if it is not known. */
bool ledger_find_holdings(struct ledger *ledger, pid_t pid, struct ledger_holdings *holdings);
