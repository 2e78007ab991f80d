/* A file that a command makes. It appears whole or not at all, and trouble shows on opening. */
#pragma once

#include "base/place.h"

/* All zeroes is a closed one. */
struct output {
    FILE *stream;
    char *path;         /* "-" is standard output. */
    struct place place; /* If set, the stream is a new file that goes there on commit. */
    char *temporary;    /* That file's name meanwhile; NULL while it has none. */
    bool supersedes;    /* What it replaces is an older state of the same recording. */
};

/*
 * A pipe or a device, such as /dev/null, is written in place. Anything else at the path is replaced
 * and never written through, except that a recording is kept as PATH.1, PATH.2 and so on.
 */
MUST_CHECK bool output_open(struct output *output, const char *path, struct error *error);

/* For a name of our choosing, which replaces a pipe too. `folder_path` is only for messages. */
MUST_CHECK bool output_open_in(struct output *output, int folder, const char *folder_path,
                               const char *name, struct error *error);

/* Flushes and closes the stream, and gives the file its name. */
MUST_CHECK bool output_commit(struct output *output, struct error *error);

/* Without a commit, the path is left as it was. */
void output_deinit(struct output *output);

/* A nameless file to read and write, beside `path` if possible, else in the temporary folder. */
int output_open_scratch(const char *path, struct error *error);

/*
 * Creates a .slr file to write as we go, locked as its writer's, and returns its descriptor or -1.
 * The path is treated as by output_open, but any earlier file is kept. The file has the `length`
 * bytes of `beginning` from the moment that it has its name, where the system allows.
 */
int output_create_recording(const char *path, const void *beginning, size_t length,
                            struct error *error);

/* The same for a name of our choosing. The cause of a failure is in errno. */
int output_create_recording_at(const struct place *place, const char *path, const void *beginning,
                               size_t length);

/* Creates the folder and any missing above it. Returns it opened with O_PATH, or -1. */
int output_open_folder(const char *path, struct error *error);

/* Sets `error` to "cannot write PATH: CAUSE; REMEDY". */
bool output_error(struct error *error, int number, const char *path);
