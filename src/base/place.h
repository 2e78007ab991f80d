/*
 * Where a file is to be written: an open folder and a name in it.
 *
 * We may be root, and the job may be able to write anywhere along the path. So the path is walked
 * once, a step at a time, and whatever is renamed afterwards cannot lead us elsewhere. A symbolic
 * link on the way is followed only if it is the user's own or the system's.
 *
 * Where a function refuses what it finds, `error` has the reason and the remedy, and no number.
 */
#pragma once

#include "base/error.h"

/* All zeroes is none. */
struct place {
    int folder; /* Opened with O_PATH. */
    char *name;
};

enum place_walk {
    PLACE_EXISTING,
    PLACE_CREATING, /* Folders that are missing are made. */
    PLACE_WITHOUT_LINKS,
};

/* A descriptor opened with O_PATH, or -1. */
int place_open_folder(const char *path, enum place_walk how, struct error *error);

/* The last name of the path need not exist, and is not followed. */
MUST_CHECK bool place_find(struct place *place, const char *path, struct error *error);

/* It has its own copies of both. */
struct place place_in(int folder, const char *name);

void place_deinit(struct place *place);

/*
 * If a pipe or a device is there, or the user's link to one, opens that for appending. Otherwise
 * `stream` is -1, and what is there may be replaced.
 */
MUST_CHECK bool place_open_stream(const struct place *place, int *stream, struct error *error);

/* Opens only a regular file that is there itself, and never waits. Returns -1 with errno set. */
int place_open_regular(const struct place *place, int flags);
