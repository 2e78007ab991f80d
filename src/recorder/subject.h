/* A process that we follow: whether it runs Python or Java, and which of its threads need a new
 * sample. */
#pragma once

#include "capture/capture.h"
#include "profile/records.h"
#include "recorder/doze.h"
#include "runtime/join.h"
#include "runtime/jvm/jvm.h"
#include "runtime/python/thread_names.h"
#include "target/identity.h"

enum subject_state {
    SUBJECT_SEARCHING, /* No Python or JVM has been found in it so far. */
    SUBJECT_STARTING,  /* One is loaded, and has not started. */
    SUBJECT_PYTHON,
    SUBJECT_JAVA,
    SUBJECT_REFUSED, /* `problem` says why: no permission, or an unsupported Python. */
    SUBJECT_ENDED,
};

/* What the sampler saw last. It holds until the thread is due again. */
struct observation {
    enum {
        OBSERVED_NOTHING, /* It has no Python frames, or was waiting and such were not wanted. */
        OBSERVED_STACK,
        OBSERVED_TORN,
    } kind;
    stack_id stack;
    uint32_t flags;   /* enum sample_flag */
    const char *wait; /* From waits.h, or NULL. Equal reasons have one address. */
};

/* A thread that has a Python thread state, or with native frames, any thread. */
struct subject_thread {
    struct capture capture; /* Its `thread` is NULL once this has departed. */
    struct observation observation;
    struct python_memo memo;
    pid_t tid;
    uint64_t ident;       /* threading.get_ident() */
    uint64_t interpreter; /* The oldest one that it has entered. */
    bool is_bound;
    bool outdated; /* It must be sampled even if it has not run. */

    struct armed_thread *armed; /* For arming.h, or NULL. */

    uint64_t faults;  /* For memory_samples.h: as of the last tick, */
    bool has_faulted; /* and whether that was more than before. */

    struct java_thread {
        bool is_named, is_of_flink; /* By its name in the heap. */
        uint8_t name_attempts;
    } java;

    struct preempt_audit {
        double expected, seen; /* Samples on a CPU. */
        uint64_t runtime;      /* The thread's counter, as of the last audit. */
        uint64_t distrusted_until;
    } audit;

    struct journal_thread {
        labels_id labels;
        struct observation open; /* What it has been doing since `first_tick`. */
        uint64_t first_tick, first_time;
        struct sample timed; /* Equal samples of its timer, yet to be written; or a count of 0. */
        uint64_t last_event_time;
        uint32_t name_looks;
        bool name_is_due, is_named;
        bool is_saved; /* A sample like `open` has just been written. */
        bool is_ours;  /* The Python package's, so its time is not the job's. */
    } journal;
};

typedef VECTOR(struct subject_thread *) subject_thread_list;

struct subject {
    struct process process;
    struct threads threads;
    enum subject_state state;
    struct error problem;
    pid_t parent;
    char *command;
    bool has_only_name; /* `command` stands in for a command line that was empty. */
    struct identity identity;
    uint64_t first_cpu_time;
    uint32_t descriptions; /* Rises when `state`, `command` or `identity` changes. */

    /* While the state is SUBJECT_PYTHON. */
    struct python_runtime runtime;
    struct python_codes *codes;
    struct python_codes *copied_codes; /* For the copies that are made at events. */
    subject_thread_list sampled; /* The newest first, and those with no Python before the rest. */
    struct address_space space;

    /* While it is SUBJECT_JAVA. NULL for a JVM that we cannot read, and `problem` says why. */
    struct jvm *jvm;

    /* Set by each look. */
    bool moved;
    subject_thread_list due;      /* They may have another stack than at their last sample. */
    subject_thread_list departed; /* They have ended, and are freed at the next look. */

    struct journal_subject {
        labels_id labels;
        uint32_t descriptions;
        bool was_there;
        uint64_t described_at, counted_cpu_time, peak, counted_peak;
        uint64_t exited_at; /* If that was written before any look had found it; else 0. */
    } journal;
    bool is_traced, has_exited;    /* For lineage.h. */
    struct holder *holder;         /* For memory_watch.h, or NULL. */
    struct subject_tasks *tasks;   /* For tasks.h; NULL until it has looked. */
    struct subject_limits *limits; /* For waits.h; NULL until a thread has waited for a CPU. */
    uint32_t phase_descriptions;   /* For phases.h: `descriptions` when it last looked. */
    uint64_t children_listed, all_children_due; /* For the family. */
    uint64_t surprises; /* Rises with each child, and with threads that came and went unseen. */
    struct doze doze;

    const struct subject_setting *setting;
    struct python_threads states;
    struct python_thread_names names;
    uint64_t bound_changes;
    bool must_bind, any_outdated, moved_since_probe;
    uint64_t program_began, probe_due, unsettled_since, bind_due, look_due;
};

/* What all subjects share. It must outlive them. */
struct subject_setting {
    struct tables *tables;
    struct snapshot *scratch;
    struct native_context *native;   /* Set if native frames are wanted. */
    struct native_context *for_jvms; /* Or else this is, once there is a JVM: it needs them. */
    bool reads_identities;
    bool may_reuse_looks; /* At high rates, a thread's state may be a little out of date. */
};

/* Fails only if there is no such living process. Look at it to learn more. */
struct subject *subject_create(pid_t pid, const struct subject_setting *setting,
                               struct error *error);
void subject_destroy(struct subject *subject);

/* Notices its threads' activity, its end, an exec, and the start of Python. */
void subject_look(struct subject *subject, uint64_t now);

/* Whether its threads can be sampled. */
bool subject_is_ready(const struct subject *subject);

/* NULL if its samples have no native frames. */
struct native_context *subject_native(const struct subject *subject);

/* Makes the thread due at the next look. With `stale`, the thread states are read again first. */
void subject_retry(struct subject *subject, struct subject_thread *thread, bool stale);

/* Appends the name that the threading module has for it, or would give the main thread; without
 * Python, Java's or the kernel's. */
bool subject_thread_name(struct subject *subject, struct subject_thread *thread,
                         struct buffer *name);

/* What joins the copy with Python frames, until the next call. It needs subject_native. */
struct join subject_unwind(struct subject *subject, const struct native_copy *copy,
                           bool shows_plumbing);

/* Call when the tables have been emptied. */
void subject_forget_names(struct subject *subject);
