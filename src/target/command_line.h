/*
 * Command lines, as we show and store them: one line of valid text, in which whatever looks like a
 * secret has become "***". Nothing else in the program sees the original.
 */
#pragma once

#include "target/process.h"

/* Each returns a string to free. */

/* `arguments` each end with a zero, as in /proc/PID/cmdline. */
char *command_line_from_bytes(const char *arguments, size_t length);

/* `words` end with NULL. */
char *command_line_from_words(char *const *words);

/* For a process that has no arguments, its name if `or_name`, else "". */
char *command_line_of(const struct process *process, bool or_name);
