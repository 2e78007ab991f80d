/* A job's environment holds secrets, so the only way to it is by the names of variables. */
#pragma once

#include "target/process.h"

/*
 * Sets each of `values` to a string to free, or to NULL where the variable of that name was unset
 * or empty when the program started. Fails if we may not read them.
 */
bool environment_pick(const struct process *process, const char *const *names, size_t count,
                      char **values);
