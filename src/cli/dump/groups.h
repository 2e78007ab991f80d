/* dump --group: looks at all threads several times, and shows those with the same stack once. */
#pragma once

#include "analysis/standings.h"
#include "cli/dump/model.h"
#include "cli/sampling_options.h"

struct watched_process {
    labels_id labels; /* With its pid. */
    size_t parent;    /* One more than its index, or 0. */
    bool is_launcher;
};

struct judged_thread {
    size_t process;
    bool is_first; /* Of its process. */
    stack_id stack;
    enum progress progress;
    uint64_t still_for;
};

/* All zeroes is an empty one. Its strings and stacks are in the dump's tables. */
struct dump_groups {
    /* What has been watched, on one machine or on many. */
    VECTOR(struct watched_process) processes;
    VECTOR(struct judged_thread) threads;
    uint64_t watched;
    struct names unanswered;

    struct standings standings;
};

void dump_groups_deinit(struct dump_groups *groups);

/*
 * Takes `duration`, or less if a process that was named ends meanwhile or a blocked SIGINT comes.
 * Prints nothing.
 */
MUST_CHECK bool dump_groups_watch(struct dump_groups *groups, struct dump *dump,
                                  const struct sampling *sampling, uint64_t duration,
                                  struct error *error);

/* Names the workers and groups them. Call it once, before writing. */
void dump_groups_conclude(struct dump_groups *groups, struct dump *dump, bool wants_all_ranks);

void dump_groups_write_text(const struct dump_groups *groups, const struct dump *dump,
                            FILE *stream);
void dump_groups_write_json(const struct dump_groups *groups, const struct dump *dump,
                            FILE *stream);
