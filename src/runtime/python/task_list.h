/*
 * Finds asyncio's tasks, from 3.11.
 *
 * asyncio.tasks keeps them in a weak set, and those that run eagerly in a second set. From 3.14 the
 * tasks of the C class hang instead on a list of each thread state and of the interpreter, at
 * offsets that the _asyncio module publishes.
 */
#pragma once

#include "base/map.h"
#include "runtime/python/attributes.h"
#include "runtime/python/thread_states.h"

/* The table in the .AsyncioDebug section. */
struct python_asyncio_offsets {
    uint64_t task_size, task_name, task_awaited_by, task_is_task, task_awaited_by_is_set;
    uint64_t task_coroutine, task_node;
    uint64_t interpreter_size, interpreter_tasks;
    uint64_t thread_size, thread_running_loop, thread_running_task, thread_tasks;
};

/* All zeroes is an empty list. */
struct python_task_list {
    VECTOR(uint64_t) tasks; /* Each once. Some may have finished, or even been freed. */
    bool incomplete;        /* There were too many, or they came and went too fast. */
    struct python_asyncio_offsets offsets; /* Zeroes until they are found. */
    struct map places;                     /* From a task to its index, plus 1. */

    VECTOR(struct python_task_registry) registries;
    size_t steps_left; /* In this reading, which has any number of sets and rings. */
};

void python_task_list_deinit(struct python_task_list *list);

/* Fails, with the remedy, for a version that is too old. */
bool python_tasks_are_readable(const struct python_runtime *runtime, struct error *error);

/* Replaces the tasks with those of all the interpreters. It may reset `objects`. */
void python_task_list_read(struct python_task_list *list, struct python_objects *objects,
                           const struct python_threads *threads);
