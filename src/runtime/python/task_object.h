/* One asyncio task, of the C class or of the one written in Python, and what it waits for. */
#pragma once

#include "runtime/python/coroutines.h"
#include "runtime/python/task_list.h"

enum python_task_state {
    PYTHON_TASK_NEW,     /* Its coroutine has not begun. */
    PYTHON_TASK_READY,   /* It waits only for its turn in the loop. */
    PYTHON_TASK_WAITING, /* For a future. */
    PYTHON_TASK_RUNNING,
    PYTHON_TASK_DONE, /* Or it is no task at all, any longer. */
    PYTHON_TASK_TORN,
};

enum python_future_kind {
    PYTHON_FUTURE_NONE, /* There is none, or it is done. */
    PYTHON_FUTURE_PLAIN,
    PYTHON_FUTURE_TASK,
    PYTHON_FUTURE_GATHER,
};

struct python_future {
    uint64_t address;
    enum python_future_kind kind;
    struct buffer name; /* A task's own, or else that of the class. */
};

/* It can be read into again and again. All zeroes is a valid start. */
struct python_task {
    enum python_task_state state;
    struct buffer name;
    struct python_stack stack;
    struct python_future awaited;
};

/* What has been learned about the classes of one process. All zeroes is a valid start. */
struct python_task_reader {
    struct map classes; /* To flags. */
    int64_t state_offset, coroutine_offset, name_offset;
    struct python_key state_key, coroutine_key, name_key, waiter_key, children_key;
};

void python_task_deinit(struct python_task *task);
void python_task_reader_deinit(struct python_task_reader *reader);

/* Call after each reading of the list, before the tasks are read. */
void python_task_reader_prepare(struct python_task_reader *reader,
                                const struct python_task_list *list);

/*
 * Replaces `task` and `trail`. While the trail holds, the task is as it was read; it is empty for
 * one that is running or torn. `objects` is reset if it turns out to be out of date.
 */
void python_task_read(struct python_task_reader *reader, struct python_objects *objects,
                      uint64_t address, struct python_task *task, struct trail *trail);

/* Replaces `future`. `trail` may be NULL. */
void python_future_read(struct python_task_reader *reader, const struct python_objects *objects,
                        uint64_t address, struct python_future *future, struct trail *trail);

/* The address and number of the futures that a gather was given. */
bool python_gather_locate(struct python_task_reader *reader, const struct python_objects *objects,
                          uint64_t gather, uint64_t *items, uint64_t *count);

/* Whether it is of the form that asyncio makes up: Task-7. */
bool python_task_name_is_default(const char *name);
