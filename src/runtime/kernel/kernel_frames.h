/* Names the kernel's frames. */
#pragma once

#include "base/buffer.h"
#include "profile/tables.h"

/* It stands for frames whose names are hidden from us, or are not listed. */
#define KERNEL_UNNAMED "<kernel>"

struct kernel_frames;

/* Appends "NAME+OFFSET [MODULE]" as the kernel writes it. It may leave out the last two. */
typedef bool kernel_namer(void *context, uint64_t address, struct buffer *text);

/* With no namer, the names come from /proc/kallsyms. */
struct kernel_frames *kernel_frames_create(struct tables *tables, kernel_namer *name,
                                           void *context);
void kernel_frames_destroy(struct kernel_frames *frames);

/* Call when the tables have been emptied. */
void kernel_frames_forget_names(struct kernel_frames *frames);

/* Adds the frames at `addresses`, which come leaf first, below `node`. */
stack_id kernel_frames_add(struct kernel_frames *frames, stack_id node, const uint64_t *addresses,
                           size_t count);

/* Whether some frame has needed a name, and the kernel shows us none. */
bool kernel_frames_are_hidden(const struct kernel_frames *frames);

/* Adds the frames in the text of /proc/PID/task/TID/stack, which the kernel has named. */
stack_id kernel_frames_add_listed(struct tables *tables, stack_id node, const char *text);
