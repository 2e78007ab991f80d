/* How a process that is not our child ended, where the kernel tells. */
#pragma once

#include "target/proc.h"

/* A descriptor to hand to exit_watch_status later, or -1. */
int exit_watch_open(pid_t pid);

/*
 * The status as wait gives it, or -1: once it is collected, only Linux 6.15 and later keep it.
 * `directory` is the process's in /proc.
 */
int exit_watch_status(int watch, int directory);
