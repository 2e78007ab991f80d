/*
 * What is known of a kill for lack of memory, or of a shortage that may end in one. It is stored as
 * the attributes of one event, so that it needs nothing else of its recording.
 */
#pragma once

#include "analysis/processes.h"

enum {
    OOM_CASE_FILES = 5,
    OOM_CASE_HOLDERS = 4,
    OOM_CASE_ALLOCATIONS = 3,
};

#define CAUSE_HEAP "heap"
#define CAUSE_TMPFS "tmpfs"
#define CAUSE_DIRTY "dirty_pages"
#define CAUSE_KERNEL "kernel"
#define CAUSE_UNKNOWN "unknown"

/* The first five add up to a cgroup's usage. */
enum memory_kind {
    MEMORY_ANON,
    MEMORY_SHMEM,
    MEMORY_CACHE, /* Clean. */
    MEMORY_DIRTY, /* Or being written back. */
    MEMORY_KERNEL,
    MEMORY_SWAP,
    MEMORY_HELD, /* What the kernel cannot take back without swap. */
    MEMORY_KINDS,
};

/* Such as "memory.anon_bytes": the counter's name. What follows the dot is its key in JSON. */
const char *memory_kind_counter(enum memory_kind kind);
const char *memory_kind_key(enum memory_kind kind);

/* Stacks are frames in words, root first, with newlines between them. */
struct oom_party {
    int64_t pid;
    int64_t bytes; /* Its heap; for the culprit, its part of the kind of memory at fault. */
    const char *command;
    const char *stack; /* The last one seen. */
};

/* A number that is not known is NOT_MEASURED, and a string NULL. Strings are borrowed. */
struct oom_case {
    uint64_t time;
    labels_id labels;

    int64_t limit;
    int64_t levels[MEMORY_KINDS];
    int64_t rate; /* Bytes a second, lately. */

    /* These are 1 or 0. */
    int64_t is_at_limit; /* Else the machine ran out, or a cgroup that we cannot see. */
    int64_t is_group;    /* The kernel kills the cgroup's processes together. */
    int64_t is_imminent; /* If the recording ends here, a kill is the likely reason. */
    int64_t is_inferred; /* The kernel's count of kills was not seen to rise. */
    int64_t has_eased;   /* The shortage is over, and nothing else is given. */

    const char *cause;
    const char *phase;       /* The one that the job was in. */
    struct oom_party victim; /* Before a kill, the one that the kernel would take. */
    struct oom_party culprit;
    int64_t peers, peer_bytes; /* Other processes with its command line. */
    int64_t copied;            /* Of its bytes and theirs: copies of pages shared since a fork. */
    int64_t is_mapped;         /* Its shared memory is mapped, not written as files. */
    const char *origin;        /* The Python stack that started it, or else waits for it. */
    int64_t is_awaited;        /* The latter. */

    const char *growth_stack; /* Where the most of what it gained lately was touched. */
    int64_t growth_bytes;     /* All that this stack holds. */
    int64_t growth_is_python;

    /* With --alloc: the stacks that have the most of the culprit's live allocations. */
    struct oom_allocations {
        const char *stack;
        int64_t bytes, untouched;
    } allocations[OOM_CASE_ALLOCATIONS];
    int64_t are_estimated;

    const char *folder; /* The tmpfs that holds the largest file. */
    struct oom_file {
        const char *path;
        int64_t bytes;
    } files[OOM_CASE_FILES];
    struct oom_party holders[OOM_CASE_HOLDERS]; /* The largest first. */
};

/* One in which nothing is known. */
struct oom_case oom_case_blank(void);

labels_id oom_case_attributes(const struct oom_case *it, struct tables *tables);

/* Its strings belong to the tables. */
struct oom_case oom_case_read(const struct tables *tables, const struct event *event);

/* What a user would change: the culprit's Python or Java, else what started it, else its own. */
const char *oom_case_stack(const struct oom_case *it);
