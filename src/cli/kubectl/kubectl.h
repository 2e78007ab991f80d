/* The executable under the name kubectl-sidelight, which makes it a plugin of kubectl. */
#pragma once

#include "cli/gather/gather.h"

#define KUBECTL_PROGRAM "kubectl sidelight"

/* kubectl takes its options before a command too. `words` end with NULL. */
void kubectl_bring_command_first(char **words);

/* The command of that name, for pods; or NULL. */
const struct command *kubectl_find_command(const char *name);
void kubectl_print_overview(void);

int kubectl_doctor(const struct arguments *arguments);
int kubectl_top(const struct arguments *arguments);

/*
 * For those two: sets up the gather, and lists the remote command with the options that are its
 * own. `local` gets them too, and has no operands. Fails on wrong usage.
 */
MUST_CHECK bool kubectl_prepare(const struct arguments *arguments, struct gather *gather,
                                gather_words *remote, struct arguments *local, struct error *error);
