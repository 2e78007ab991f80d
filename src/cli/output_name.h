/* The names of a recording's files. */
#pragma once

#include "cli/sampling_options.h"

/* Replaces %h, %p, %j, %r, %t and %% in the value of -o. Free the result. */
char *output_name_expand(const char *pattern, const struct sampling *sampling);

/* A word for the job: its script or module, else its program or pid. Free it. */
char *output_name_of_job(const struct sampling *sampling);

/* Fails if the folder is known before the pattern is expanded, and cannot be written. */
MUST_CHECK bool output_name_check_folder(const char *pattern, struct error *error);
