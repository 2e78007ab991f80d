/*
 * Samples suspended asyncio tasks, as if each were a sleeping thread.
 *
 * Tasks change only while their process runs, so until it does they cost nothing. After that each
 * is checked again, in turn, for as long as a fixed part of the tick allows. Those that have to
 * wait for a later tick are counted as lost, so all tasks get the same share of the samples.
 */
#pragma once

#include "recorder/journal.h"
#include "runtime/python/task_object.h"

/* All zeroes is a valid start. */
struct task_sampler {
    struct error refusal; /* Why some subject's tasks cannot be read, or empty. */

    /* Room to work in, for all subjects. */
    struct python_objects objects;
    struct python_task task;
};

void task_sampler_deinit(struct task_sampler *sampler);

/* Call each just before its namesake in the journal. */
void task_sampler_tick(struct task_sampler *sampler, struct journal *journal, struct family *family,
                       uint64_t now, enum journal_cut cut);
void task_sampler_end_segment(struct journal *journal, struct family *family, uint64_t now);

void subject_tasks_destroy(struct subject_tasks *tasks);
