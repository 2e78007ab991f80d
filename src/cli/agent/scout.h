/* Keeps finding the processes that match the agent's target, on the main thread. */
#pragma once

#include "cli/sampling_options.h"

/* All zeroes may be deinitialised. */
struct scout {
    bool is_active;      /* Not for a command or plain pids, which are found once. */
    bool has_lost_roots; /* The pids that it looks below have all ended. */

    struct targets *targets;
    VECTOR(struct target) roots;
    struct census census;
    struct pid_counter pids;
    uint64_t looked, due;
};

/* Makes the first search, and says what it has found. Returns the exit status. */
MUST_CHECK int scout_init(struct scout *scout, struct sampling *sampling);
void scout_deinit(struct scout *scout);

/* If a look is due, offers the family what is new. False once there can be nothing more. */
bool scout_look(struct scout *scout, struct family *family);

/* Until the next look. */
uint64_t scout_pause(const struct scout *scout);
