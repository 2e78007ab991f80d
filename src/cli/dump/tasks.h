/* The asyncio tasks in a dump. */
#pragma once

#include "cli/dump/model.h"

/* Call once the process has its threads. It adds nothing unless the options ask for tasks. */
void dump_add_tasks(const struct dump_source *source);

const char *dump_task_state_name(enum python_task_state state);
const char *dump_future_kind_name(enum python_future_kind kind);
