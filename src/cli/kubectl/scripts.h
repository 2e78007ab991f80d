/*
 * What `sh -c` runs in a pod. The scripts are constants: their arguments are numbers and ids of our
 * own, and what the user typed goes only to the executable, by argv.
 *
 * The ephemeral container's own process is a keeper. It holds the file that the executable is
 * streamed into, and ends when that has been run, when it is released, or when nobody has come for
 * a while. So the container ends whatever becomes of us. The work is done by `kubectl exec`, since
 * what a container's own process writes goes to the node's logs.
 */
#pragma once

#include "base/common.h"

enum {
    KUBECTL_NO_PLACE_STATUS = 3 /* The upload's, where nothing can hold a file to run. */
};

/* Takes kubectl_script_keep, and that script's arguments. */
extern const char kubectl_script_start[];

/* Takes the seconds to wait for a first run, and those to stay after the last. */
extern const char kubectl_script_keep[];

/* Takes the size of the executable on its input, and prints the path to run. */
extern const char kubectl_script_upload[];

extern const char kubectl_script_release[];

/* Looks at the container whose id it takes, or without one at its own. It changes nothing. */
extern const char kubectl_script_probe[];

/* What the probe printed. */
struct kubectl_probe {
    bool is_done;
    char machine[32]; /* As uname has it. */
    int64_t yama;
    bool has_user;
    bool has_other_users; /* The job's processes differ; `uid` is then not root. */
    int64_t uid, gid;
};

void kubectl_probe_parse(struct kubectl_probe *probe, const char *output);
