/* The frames that -s and -t put above a sample's stack: its process, ancestors first, and thread.
 */
#pragma once

#include "analysis/aggregate.h"
#include "base/buffer.h"

/* Set the first three members; zero the rest. */
struct roots {
    struct aggregate *aggregate; /* Finished. The frames and stacks are added to its tables. */
    bool processes;
    bool threads;

    struct map by_process, by_origin;
};

void roots_deinit(struct roots *roots);

/* The frames as a stack of their own; 0 if there are none. */
stack_id roots_of_origin(struct roots *roots, labels_id labels, process_id process);
stack_id roots_of_sample(struct roots *roots, const struct sample *sample);

/* Appends the id by which py-spy knows a thread: the kernel's, or else Python's in hexadecimal. */
void roots_add_thread_id(struct buffer *out, const struct tables *tables, labels_id labels);
