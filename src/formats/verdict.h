/* A kill or a shortage of memory, in words. Each function appends. */
#pragma once

#include "analysis/oom_case.h"
#include "base/buffer.h"

/* One paragraph: what happened, who and what is at fault, and what to change. */
void verdict_add(struct buffer *out, const struct oom_case *it, bool is_kill);

/* The evidence, as indented lines that each end in a newline: kinds, processes, files, stacks. */
void verdict_add_details(struct buffer *out, const struct oom_case *it);
