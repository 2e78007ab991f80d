/* A short name for what a process runs, which its restarts and its fellow workers share. */
#pragma once

#include "base/buffer.h"

/* Appends Python's script or module, Java's jar or main class, or else the executable's name. */
void program_name_add(struct buffer *out, const char *command_line);
