/* Faults of certain kernels that no probe could find without setting them off. */
#pragma once

#include "base/common.h"

/*
 * Whether reading user memory from an interrupt can deadlock the machine, by taking the lock of the
 * kernel's vmalloc areas. The arguments are those of uname.
 */
bool kernel_may_deadlock_bpf(const char *release, const char *version);
