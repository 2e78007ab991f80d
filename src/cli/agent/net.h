/* Where the agent's profiles go: --push and --listen. */
#pragma once

#include "cli/agent/net_options.h"
#include "recorder/windows.h"

/* NULL on wrong usage. It starts no thread, since a launch may follow. */
struct agent_net *agent_net_parse(const struct arguments *arguments, struct error *error);

/* Called with signals blocked, just before sampling starts. */
MUST_CHECK bool agent_net_start(struct agent_net *net, struct windows *windows,
                                struct error *error);

/* After windows_end: sends and answers what it can in a bounded time. Returns the exit status. */
int agent_net_finish(struct agent_net *net);

/* Before the windows are destroyed. It need not have been started or finished. */
void agent_net_destroy(struct agent_net **pointer);
