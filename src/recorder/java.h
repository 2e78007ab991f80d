/* What the recorder does for a subject that is a JVM. */
#pragma once

#include "recorder/subject.h"

/* SUBJECT_JAVA, SUBJECT_STARTING, or SUBJECT_SEARCHING if there is no JVM among the mappings. */
enum subject_state java_find(struct subject *subject, const mapping_list *mappings);

/* Appends "java" and the version. */
void java_add_runtime(const struct subject *subject, struct buffer *out);

/* Appends the name that a Java thread has in the heap, or that the kernel has for another. */
bool java_thread_name(struct subject *subject, struct subject_thread *thread, struct buffer *name);

/* Adds what the name of a thread tells of its part in a Flink job. */
labels_id java_label_thread(struct tables *tables, labels_id labels, const char *name);

struct java_sample {
    const struct native_copy *copy;
    uint64_t time; /* Of the copy, or a little before. */
    bool is_of_sleeper, shows_plumbing;
    bool is_queued;     /* It waits for a CPU. Without a copy, its capture may be used for one. */
    uint64_t stack_top; /* Out: how far up the stack is worth copying, or 0. */
};

/* The thread's Java and native frames. */
stack_id java_name_stack(struct subject *subject, struct subject_thread *thread,
                         struct java_sample *sample);

/* Why a sleeper with that stack waits, where Flink knows better than the kernel; else NULL. */
const char *java_wait(const struct subject *subject, const struct subject_thread *thread);

/* What the reader of its samples should know, as a note's kind and text; or NULL. */
const char *java_note(const struct subject *subject, const char **text);
