/* The names of a recording's files. */
#pragma once

#include "cli/sampling_options.h"

/* Replaces %h, %p, %j, %r, %t and %% in the value of -o. Free the result. */
char *output_name_expand(const char *pattern, const struct sampling *sampling);

/* A word for the job: its script or module, else its program or pid. Free it. */
char *output_name_of_job(const struct sampling *sampling);

/*
 * Creates a .slr file to write as we go, and returns its descriptor or -1. An earlier file of that
 * name is kept as PATH.1, PATH.2 and so on. "-" is standard output. The file has
 * the `length` bytes of `beginning` from the moment that it has its name, where the system allows.
 */
int output_create_recording(const char *path, const void *beginning, size_t length,
                            struct error *error);

/* Fails if the folder is known before the pattern is expanded, and cannot be written. */
MUST_CHECK bool output_name_check_folder(const char *pattern, struct error *error);
