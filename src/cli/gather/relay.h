/*
 * The remote end of gather.h: `sidelight COMMAND --gathered[=NAME]`.
 *
 * The command runs in a child, whose output, messages and exit status are sent as the lines of
 * lines.h. When standard input closes or falls silent, standard output
 * breaks or a signal comes, the child gets SIGINT, and SIGKILL if that does not end it soon. It
 * starts with SIGINT blocked.
 */
#pragma once

#include "cli/command.h"

/* Hidden. `record`, `dump` and `doctor` take it. NAME is needed where sources share a command. */
extern const struct option_spec option_gathered;

/* Just calls `run`, unless the option was given. */
int gather_relay(const struct arguments *arguments, int (*run)(const struct arguments *arguments));
