/* The processes that we follow: those named, and on request everything that they start. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "recorder/subject.h"
#include "target/pid_counter.h"

typedef VECTOR(struct subject *) subject_list;

struct family_offer {
    pid_t pid;
    uint64_t start_time;
};

/* It refers to itself, so it stays where it was initialised. */
struct family {
    subject_list subjects; /* Parents first. One that has ended is dropped at the next look. */
    bool follows_children;
    bool is_open;  /* More may be offered, so it never ends. */
    pid_t adopter; /* If set, a process of ours that takes in the job's orphans. */
    bool has_had_threads, has_had_jvm;
    struct error refusal; /* Of the first subject that was refused, or empty. */
    struct subject_setting setting;

    struct map known; /* The pids of the subjects, and of zombies lately met. */
    uint64_t children_due, children_listed, purge_due;
    struct pid_counter pids;
    bool kernel_lists_children;

    pthread_mutex_t offer_lock;
    VECTOR(struct family_offer) offers;
    atomic_bool has_offers;
};

/* `tables` is borrowed. */
void family_init(struct family *family, struct tables *tables);
void family_deinit(struct family *family);

/*
 * Adds a process, unless it is here already. It is not looked at yet. A `start_time` other than 0
 * must be its own.
 */
MUST_CHECK bool family_add(struct family *family, pid_t pid, uint64_t start_time,
                           struct error *error);

/* The same from any thread: the next look adds it, if it can. */
void family_offer(struct family *family, pid_t pid, uint64_t start_time);

/* subject_look, and what a JVM needs if it has become one. */
void family_look_at(struct family *family, struct subject *subject, uint64_t now);

/* Looks at every subject, and at their new children. We never follow ourselves. */
void family_look(struct family *family, uint64_t now);

/* NULL if that is not one of the family. */
const struct subject *family_find_parent(const struct family *family, const struct subject *child);

bool family_has_ended(const struct family *family);

/*
 * Looks until the processes that were added can be sampled, giving one that has only just started a
 * moment to become Python. With `follows_children` they need not be Python themselves. A process
 * with no Python fails with ENOEXEC. Without `needs_each`, only the failure of all is one.
 */
MUST_CHECK bool family_attach(struct family *family, bool needs_each, struct error *error);
