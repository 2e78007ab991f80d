/*
 * Tells a recording that is being written from one whose writer has died. The writer holds a lock,
 * which the kernel takes away at its death, however that comes.
 */
#pragma once

#include "base/common.h"

/* It lasts while any copy of the descriptor is open. Where there are no locks, this does nothing.
 */
void slr_lock(int descriptor);
void slr_unlock(int descriptor);

/* Whether a writer has it, by another opening of the file. */
bool slr_is_locked(int descriptor);
