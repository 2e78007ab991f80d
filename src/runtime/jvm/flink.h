/* What Flink's threads tell of the job. */
#pragma once

#include "runtime/jvm/objects.h"

struct flink_subtask {
    const char *chain; /* In the thread's name: the operators, with " -> " between them. */
    size_t chain_length;
    int64_t index; /* From 1. */
};

/* Whether the thread is a subtask's own, or one that helps it. */
bool flink_subtask_of(const char *thread_name, struct flink_subtask *subtask);

/* WAIT_BACK_PRESSURE if a thread that sleeps in this method waits for room in its output. */
const char *flink_wait_in(const char *name);

/*
 * WAIT_BACK_PRESSURE or WAIT_NO_INPUT, if the java.lang.Thread is a subtask's own and Flink is
 * timing one of those; else NULL. The stack cannot tell them apart: it waits for mail in both.
 */
const char *flink_wait_of(struct jvm_objects *objects, uint64_t thread);
