/* What `dump` shares with its gathering from other machines. */
#pragma once

#include "cli/dump/groups.h"

extern const struct command command_dump;

/* All zeroes may be deinitialised. */
struct dump_request {
    struct sampling sampling;
    struct dump_options options;
    const char *core;
    bool as_json;
    uint64_t group_duration; /* Or 0. */
};

/* Fails on wrong usage. */
MUST_CHECK bool dump_parse(struct dump_request *request, const struct arguments *arguments,
                           struct error *error);
void dump_request_deinit(struct dump_request *request);

/* Writes the dump, or with --group the groups, and then the warnings. Returns the exit status. */
int dump_print(const struct dump_request *request, struct dump *dump, struct dump_groups *groups);
