/* What `dump` has seen, from a live process or a core, ready to be written as text or JSON. */
#pragma once

#include "runtime/python/codes.h"
#include "runtime/python/locals.h"
#include "runtime/python/task_object.h"

struct dump_frame {
    frame_id frame;
    uint64_t address;             /* In the process; 0 for a marker. */
    bool is_entry, is_shim_entry; /* As py-spy means them. */
    python_local_list locals;
};

typedef VECTOR(struct dump_frame) dump_frame_list; /* Leaf first. */

struct dump_thread {
    pid_t tid; /* Or 0. */
    uint64_t ident;
    char *name; /* Or NULL. */
    bool active, holds_gil;
    const char *wait; /* Why it is not running, or NULL. Static, or in the tables. */
    dump_frame_list frames;
};

struct dump_task {
    uint64_t address;
    char *name;
    enum python_task_state state;
    pid_t tid; /* Of the thread that runs it, or 0. */
    struct python_future awaited;
    VECTOR(struct python_future) gathered; /* Those that are not done. */
    dump_frame_list frames;
};

/* The strings are owned. */
struct dump_process {
    pid_t pid, parent; /* The parent is 0 unless the process was found through it. */
    labels_id labels;  /* Its identity, if the options ask for that. */
    char *command, *parent_command, *executable, *version, *java_version;
    VECTOR(struct dump_thread) threads; /* The newest first. */
    VECTOR(struct dump_task) tasks;     /* By name. */
};

struct dump_options {
    size_t value_limit; /* Characters; 0 for no locals. */
    bool tasks, full_filenames, identities;
    bool waits; /* py-spy's output has no such thing. */
};

struct dump {
    struct dump_options options;
    struct tables tables;
    VECTOR(struct dump_process) processes;
    VECTOR(char *) warnings;
    const char *core_path; /* Borrowed; NULL for live processes. */
    int core_signal;
    const char *origin_key; /* If gathered: the label that says where from, such as "node". */
    size_t items;           /* Frames, variables and futures that have been read. */

    struct python_objects objects; /* Room to work in. */
};

/* Where the frames of one process come from. */
struct dump_source {
    struct dump *dump;
    struct dump_process *process;
    const struct python_runtime *runtime;
    struct python_codes *codes;
    const struct python_threads *states;
};

/* The locals of a stack, by frame. All zeroes is an empty list. */
typedef VECTOR(python_local_list) dump_locals;

void dump_init(struct dump *dump, struct dump_options options);
void dump_deinit(struct dump *dump);

/* Makes room for another look. The tables and the warnings stay. */
void dump_forget_processes(struct dump *dump);

/*
 * Counts `count` more items, and says whether there is room for others. Corrupt threads and tasks
 * can all share one deep stack, so the job's size is no limit to the dump's.
 */
bool dump_spend(struct dump *dump, size_t count);

/* Keeps a copy of the error's message. */
void dump_warn(struct dump *dump, const struct error *error);

/*
 * Replaces `locals`. It reads nothing unless the options ask for locals. `still` says that the
 * caller will know if the thread has run meanwhile.
 */
void dump_read_locals(struct dump *dump, const struct python_runtime *runtime,
                      const struct python_stack *stack, bool still, dump_locals *locals);
void dump_locals_deinit(dump_locals *locals);

/* `named` is what python_name_stack made of `stack`. The locals move into the frames. */
void dump_add_frames(const struct dump_source *source, stack_id named,
                     const struct python_stack *stack, dump_locals *locals,
                     dump_frame_list *frames);

/* The same, for a stack that no engine has copied or named. */
void dump_add_stack(const struct dump_source *source, const struct python_stack *stack,
                    dump_frame_list *frames);

/* Stands in for frames that could not be read. */
void dump_add_unreadable(struct dump *dump, dump_frame_list *frames);

/* Walks a state that no engine serves. The caller fills in the thread's name and activity. */
struct dump_thread dump_walk_state(const struct dump_source *source,
                                   const struct python_thread *state);
void dump_thread_deinit(struct dump_thread *thread);
