/* What `stat` has counted, and the two ways of writing it. */
#pragma once

#include "recorder/tally.h"
#include "target/identity.h"

enum stat_end {
    STAT_END_DURATION,
    STAT_END_EXIT,
    STAT_END_SIGNAL,
};

struct stat_target {
    pid_t pid;
    char *command;
    struct identity identity;
};

struct stat_result {
    VECTOR(struct stat_target) targets;
    struct tally tally;
    enum stat_end end;
};

void stat_write_text(const struct stat_result *result, FILE *stream);
void stat_write_json(const struct stat_result *result, FILE *stream);
