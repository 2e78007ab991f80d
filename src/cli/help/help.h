/* --help, on standard output. */
#pragma once

#include "cli/command.h"

#define SIDELIGHT_SUMMARY "shows where a job spends its time, without changing or stopping it"

void help_print_overview(const char *program);
void help_print_command(const char *program, const struct command *command);
