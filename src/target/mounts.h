/* The lines of a mountinfo file. */
#pragma once

#include "base/buffer.h"

struct mount {
    const char *root;  /* The folder of the file system that is mounted. */
    const char *point; /* Where, as the file's process sees it. */
    const char *type;
    const char *options; /* The file system's own, with commas between them. */
    dev_t device;
};

/* Takes the next mount from `*text`, which it cuts up and `mount` points into. */
bool mounts_next(char **text, struct mount *mount);

/* What follows "NAME=" among the options, up to a comma; "" for a plain NAME; else NULL. */
const char *mount_option(const struct mount *mount, const char *name);
