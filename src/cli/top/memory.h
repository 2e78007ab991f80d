/* How much memory a job and each of its processes has, for `top`, from their counters. */
#pragma once

#include "cli/terminal.h"
#include "profile/records.h"

/* Sizes are NOT_MEASURED until their first counter. */
struct top_process {
    int64_t pid;
    char *command;
    int64_t resident, heap;
    bool has_ended;
};

/* All zeroes is an empty one. */
struct top_memory {
    VECTOR(struct top_process) processes;
    int64_t held, limit; /* Of the cgroup, or 0. */
};

void top_memory_deinit(struct top_memory *memory);

/* These pass over records that are about something else. */
void top_memory_add_counter(struct top_memory *memory, const struct tables *tables,
                            const struct counter *counter);
void top_memory_add_event(struct top_memory *memory, const struct tables *tables,
                          const struct event *event);

/* Drops the processes that have ended, and puts the largest first. */
void top_memory_tidy(struct top_memory *memory);

/* Appends a heading and the processes that fit `room`. Returns the lines that it took. */
size_t top_memory_draw(const struct top_memory *memory, bool with_heap, struct terminal_size room,
                       struct buffer *out);

/* Appends a size, right-aligned. */
void top_memory_add_size(struct buffer *line, int width, int64_t bytes);
