/*
 * Says who and what has used up a job's memory.
 *
 * The kernel kills the largest process, which may have been as large for hours. We blame whoever
 * gained the most of the last quarter of the memory, of the kind that most of that was.
 */
#pragma once

#include "memory/budget.h"

/* The strings belong to the budget, and hold until it next changes. */
struct oom_case blame_find(struct budget *budget, bool is_kill);

void blame_add_files(const struct budget *budget, struct oom_case *it);

struct oom_party blame_party(const struct budget *budget, struct holder *holder, int64_t bytes);
