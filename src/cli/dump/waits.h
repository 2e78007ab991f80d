/* Why the threads of a dump wait. It follows them, so that their own lines stay as py-spy's are. */
#pragma once

#include "cli/dump/model.h"

/* Appends an empty line and then one for each reason, or nothing if no reason is known. */
void dump_add_waits(struct buffer *text, const struct dump_process *process);
