/*
 * Tries each means for real, in ways that the job cannot notice: it is never traced, stopped or
 * signalled, no event is enabled, and no program is attached.
 */
#pragma once

#include "target/permission/diagnosis.h"
#include "target/permission/means.h"
#include "target/process.h"

/* All zeroes may be deinitialised. */
struct verdict {
    bool permitted;
    char *detail;               /* How it is done or what was found, or NULL. */
    struct diagnosis diagnosis; /* Empty if it is permitted. */
};

void verdict_deinit(struct verdict *verdict);

/*
 * `process` need only have been initialised, and its memory is opened anew. Fails only
 * if it has ended or runs no program that we could read.
 */
MUST_CHECK bool probe_means(struct process *process, enum means means, struct verdict *verdict,
                            struct error *error);

/* Appends to the error why the means is closed to us for that process, and the fix. */
void probe_advise(pid_t pid, enum means means, struct error *error);

/* A child that does nothing, to try things on. It ends with us at the latest. -1 on failure. */
pid_t stand_in_start(void);

/* For SCOPED. */
void stand_in_stop(const pid_t *child);
