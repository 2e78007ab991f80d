/* A frame in words. */
#pragma once

#include "analysis/frames.h"
#include "base/buffer.h"

/* Appends the name, and `_[k]` for a kernel frame, for formats that have no other way to say so. */
void frame_text_add_name(struct buffer *out, const struct tables *tables,
                         const struct frame *frame);

/* A kernel frame's module as perf names it: `[kernel.kallsyms]`, or such as `[ext4]`. */
const char *frame_text_kernel_module(const struct tables *tables, const struct frame *frame);

/*
 * Appends `name (file:line)`, or `name (file)` without a line, or `name` without a file. A kernel
 * frame ends in `_[k]`. The text is valid UTF-8, but not yet safe for a terminal or for markup.
 */
void frame_text_add(struct buffer *out, const struct tables *tables, frame_id frame,
                    enum line_detail lines, bool full_filenames);
