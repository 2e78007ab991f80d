/* Trees of callers and of callees, for a terminal. */
#pragma once

#include "formats/format.h"

/* Writes those that `options->table` asks for. */
void text_trees_write(struct aggregate *aggregate, const struct format_options *options,
                      FILE *stream);

/* Fails if one of its patterns matches no function. */
MUST_CHECK bool text_trees_check_matches(struct aggregate *aggregate,
                                         const struct format_options *options, struct error *error);

/* Fails, naming `option`, unless the pattern is an extended regular expression. */
MUST_CHECK bool text_trees_check_pattern(const char *option, const char *pattern,
                                         struct error *error);
