/* dump --group: looks at all threads several times, and shows those with the same stack once. */
#pragma once

#include "analysis/standings.h"
#include "cli/dump_model.h"
#include "cli/sampling_options.h"

/* All zeroes is an empty one. Its strings and stacks are in the dump's tables. */
struct dump_groups {
    struct standings standings;
    size_t processes;
    uint64_t watched;
};

void dump_groups_deinit(struct dump_groups *groups);

/* Takes `duration`, or less if a process that was named ends meanwhile. Prints nothing. */
MUST_CHECK bool dump_groups_watch(struct dump_groups *groups, struct dump *dump,
                                  const struct sampling *sampling, uint64_t duration,
                                  struct error *error);

void dump_groups_write_text(const struct dump_groups *groups, const struct dump *dump,
                            FILE *stream);
void dump_groups_write_json(const struct dump_groups *groups, const struct dump *dump,
                            FILE *stream);
