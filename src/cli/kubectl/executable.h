/* Finds the static executable for a node's processor. */
#pragma once

#include "cli/command.h"

extern const struct option_spec option_executable;

struct kubectl_executable {
    char *path;
    uint64_t size;
};

/* Fails if a file that was given is not an executable that can be sent. */
MUST_CHECK bool kubectl_executable_check_given(const struct arguments *arguments,
                                               struct error *error);

/*
 * `machine` is as uname has it, or NULL for our own. It tries those given, ourselves, and
 * sidelight-MACHINE beside us or on PATH. Free the path.
 */
MUST_CHECK bool kubectl_executable_find(struct kubectl_executable *found, const char *machine,
                                        const struct arguments *arguments, struct error *error);
