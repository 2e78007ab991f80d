/* The file from which Kubernetes takes a container's last words. */
#pragma once

#include "base/buffer.h"
#include "base/place.h"

#define TERMINATION_LOG_DEFAULT "/dev/termination-log"

/* Set `path` and perhaps `place`, which are borrowed; zero the rest. */
struct termination_log {
    const char *path;
    const struct place *place; /* Where the path led at the start, or NULL to look each time. */
    struct buffer ours;        /* What we wrote last. */
};

void termination_log_deinit(struct termination_log *log);

/*
 * Puts `text` in the place of our earlier one, after whatever the job has written there, and cuts
 * it to keep the file under 4 KiB. With "" it only takes ours back.
 */
MUST_CHECK bool termination_log_write(struct termination_log *log, const char *text,
                                      struct error *error);
