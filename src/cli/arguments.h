/* Parses a command's options as GNU programs and py-spy do: --pid 1, --pid=1, -p1, -lj. */
#pragma once

#include "cli/command.h"

/* `words` are what follows the command's name, then NULL. Sets `options` and `operands`. */
MUST_CHECK bool arguments_parse(struct arguments *arguments, char **words, struct error *error);
void arguments_deinit(struct arguments *arguments);

/* How many times the option was given. */
size_t arguments_count(const struct arguments *arguments, const struct option_spec *spec);

/* Its last value, or NULL. */
const char *arguments_value(const struct arguments *arguments, const struct option_spec *spec);

/* Its last value as a number from `low` to `high`. `*value` stays as it is without one. */
MUST_CHECK bool arguments_number(const struct arguments *arguments, const struct option_spec *spec,
                                 double low, double high, double *value, struct error *error);

/* Likewise, as bytes: 4096, 64K, 1.5G, 100MB or Kubernetes's 100Mi. Units are powers of 1,024. */
MUST_CHECK bool arguments_size(const struct arguments *arguments, const struct option_spec *spec,
                               uint64_t low, uint64_t *value, struct error *error);

/* The index of its last value among the spec's choices, in any case. `*index` stays without one. */
MUST_CHECK bool arguments_choice(const struct arguments *arguments, const struct option_spec *spec,
                                 size_t *index, struct error *error);
