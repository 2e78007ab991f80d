/* What `report` and `diff` read: the files behind their operands, and the options that narrow them.
 */
#pragma once

#include <sys/stat.h>

#include "cli/command.h"
#include "formats/recording.h"

extern const struct option_spec option_report_output, option_view, option_where, option_group_by,
    option_from, option_to;

MUST_CHECK bool inputs_parse_filter(const struct arguments *arguments, struct filter *filter,
                                    struct error *error);

/* All zeroes is an empty one. */
struct inputs {
    VECTOR(struct recording_input) all;
    char *name; /* For messages: the one file's, or how many there are. */
};

void inputs_deinit(struct inputs *inputs);

/*
 * Adds a file, the recordings in a folder and below it, or standard input (-). What cannot be read
 * is added too, and fails in its turn.
 */
MUST_CHECK bool inputs_add(struct inputs *inputs, const char *operand, struct error *error);

bool inputs_stat(const struct recording_input *input, struct stat *status);

/* Fails if the output at `path` would replace one of them. */
MUST_CHECK bool inputs_check_distinct(const struct inputs *inputs, const char *path,
                                      struct error *error);
