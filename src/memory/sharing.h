/*
 * Whose the memory is that no process's resident size shows.
 *
 * Writing to a page that is shared since a fork copies it, and leaves every resident size as it
 * was. The cgroup's count gives those bytes, and the kin's page faults say whose they are. Without
 * a cgroup, a survey of their page tables does both.
 */
#pragma once

#include "memory/budget.h"

/* For a new holder that has forked from `elder`. */
void sharing_add_fork(struct budget *budget, struct holder *holder, struct holder *elder);

/* For one that has called exec. */
void sharing_remove(struct budget *budget, struct holder *holder);

/* Once the holders' resident sizes have been taken in. */
void sharing_settle(struct budget *budget, bool only_gains, uint64_t now);

/* Adds the largest files on tmpfs as they are now, if that can be done in a moment. */
void sharing_find_files(struct budget *budget, uint64_t now);
