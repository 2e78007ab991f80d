/* The other processes in a job's cgroup. They use up its limit too, so one may be the culprit. */
#pragma once

#include "memory/budget.h"

/* Whether the budget's cgroup has any. */
bool neighbours_exist(const struct budget *budget);

/* Under a limit, makes holders of the new ones and ends those that are gone, when that is due. */
void neighbours_list(struct budget *budget, uint64_t now);
