/* What `record` shares with its gathering from other machines. */
#pragma once

#include "cli/render.h"
#include "cli/sampling_options.h"

extern const struct command command_record;
extern const struct option_spec option_record_output;

/* Fails on wrong usage. */
MUST_CHECK bool record_parse(struct sampling *sampling, struct render_request *request,
                             const struct arguments *arguments, struct error *error);

/* py-spy's: the name, and the local time as RFC 3339 has it. Free it. */
char *record_default_path(const char *name, const struct format *format);
