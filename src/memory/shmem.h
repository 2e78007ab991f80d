/*
 * Whose the files on tmpfs and the shared mappings are, which are in no process's heap.
 *
 * The count of shared memory gives the bytes. They go to those who have written meanwhile with such
 * a file open, or have touched a shared mapping.
 */
#pragma once

#include "memory/budget.h"

/* After a fresh reading of that count. */
void shmem_settle(struct budget *budget, bool only_gains, uint64_t now);
