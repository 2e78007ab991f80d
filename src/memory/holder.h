/* A process, as the memory accounts see it. It outlives the process while it has files on tmpfs. */
#pragma once

#include "memory/gains.h"
#include "memory/level.h"
#include "memory/residence.h"
#include "profile/records.h"

/* A stack that has gained memory, as far as its innermost Python frame. It outlives the tables. */
struct growth_site {
    uint64_t key;
    char *text;
    bool is_python;
    int64_t bytes, high; /* What it holds, and the most that it ever did. */
    int64_t recent;      /* For whoever is summing gains. */
};

/* A sample of a thread that was touching new memory. */
struct touch {
    uint64_t time;
    stack_id stack;
    labels_id labels;
    uint32_t weight;
    int64_t least_gain; /* It was a touch only if the next reading shows this much. */
};

/* A stack that stays readable when the tables are emptied. */
struct kept_stack {
    stack_id id;
    char *text; /* Counts if `id` is 0. */
};

struct holder {
    pid_t pid;
    char *command;
    const struct process *process; /* NULL once it has ended. */
    struct process *own_process; /* Set for a neighbour: in the job's cgroup, not of its family. */
    labels_id labels;            /* 0 for a neighbour. */
    int exit_watch;
    bool has_tried_watch;
    uint32_t descriptions;            /* Of its subject. */
    uint64_t born, ended, last_moved; /* `born` is when we first saw it. */
    bool was_there;                   /* Before us, so what it had then is no gain. */
    bool is_read;                     /* Ever. */

    struct gauge *gauge; /* Of its cgroup, or NULL. It is the budget's. */
    uint64_t membership, placed_at;
    int64_t placed_heap;

    struct residence residence, fresh;
    int64_t peak_resident;
    /* Its anonymous memory. A page that is shared since a fork is its first owner's. */
    int64_t heap;
    int64_t shmem; /* What it has added to tmpfs or shared mappings, and is still there. */

    /* Forks that have not called exec are kin with their parent; 0 for a process with none. */
    uint64_t kin;
    bool is_fork, may_have_execed;
    int64_t copied; /* The part of `heap` that came from writing to shared pages. */
    int64_t faults;
    int64_t unsettled_faults; /* In bytes: those that no rise in its resident size explains. */

    struct writes writes;
    int64_t mapped_shmem;
    int64_t write_weight, grown_files; /* In the latest rise of shared memory. */
    uint64_t last_wrote;               /* To tmpfs. */
    bool maps_shmem;                   /* Rather than write it. */

    struct kept_stack last, origin, guess;
    uint64_t last_ran;
    pid_t last_tid;
    bool is_awaited;

    /* For growth.h. */
    int64_t uncharged, bytes_per_touch, fresh_gain;
    VECTOR(struct growth_site *) sites;
    VECTOR(struct touch) touches;
    struct touch last_touch, last_write;
    stack_id around; /* What all samples have in common since memory came that is uncharged. */
    bool has_around;
    uint64_t last_sample_time;

    enum fate fate;
    bool is_victim, is_suspect; /* The latter: it was alive when a kill was counted. */
    int64_t heap_at_kill, resident_at_kill;
    int64_t recent[GAIN_KINDS]; /* For whoever is summing gains. */
    struct level written_resident, written_share;
};

typedef VECTOR(struct holder *) holder_list;

struct holder *holder_create(const struct process *process, const char *command, uint64_t now);
void holder_destroy(struct holder *holder, struct gains *gains);

/* Makes a neighbour one of the family. */
void holder_adopt(struct holder *holder, const struct process *process);

/* Lets go of the process. */
void holder_end(struct holder *holder, uint64_t now);

/* Takes in a change of its heap. Without `is_gain`, a rise is only a correction. */
void holder_change_heap(struct holder *holder, struct gains *gains, int64_t change, bool is_gain,
                        uint64_t now);
