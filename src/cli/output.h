/* A file that a command makes. It appears whole or not at all, and trouble shows on opening. */
#pragma once

#include "base/error.h"

/* All zeroes is a closed one. */
struct output {
    FILE *stream;
    char *path;      /* "-" is standard output. */
    bool replaces;   /* The stream is a new file that takes the path on commit. */
    char *temporary; /* That file's name meanwhile; NULL while it has none. */
};

/* A path that exists and is not a regular file, such as a pipe or /dev/null, is written in place.
 */
MUST_CHECK bool output_open(struct output *output, const char *path, struct error *error);

/* Flushes and closes the stream, and gives the file its name. */
MUST_CHECK bool output_commit(struct output *output, struct error *error);

/* Without a commit, the path is left as it was. */
void output_deinit(struct output *output);

/* A nameless file to read and write, beside `path` if possible, else in the temporary folder. */
int output_open_scratch(const char *path, struct error *error);

/* Creates the folder and any missing above it. */
MUST_CHECK bool output_make_folder(const char *path, struct error *error);

/* Sets `error` to "cannot write PATH: CAUSE; REMEDY". */
bool output_error(struct error *error, int number, const char *path);
