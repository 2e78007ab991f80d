/* Who a process is to the kernel, as its status file tells. */
#pragma once

#include <linux/capability.h>

#include "base/buffer.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

enum {
    ID_REAL,
    ID_EFFECTIVE,
    ID_SAVED,
    ID_KINDS
};

/* The ids are those of our own user namespace. */
struct credentials {
    uint32_t uids[ID_KINDS], gids[ID_KINDS];
    uint64_t permitted, effective, bounding;
    pid_t parent, tracer;
};

bool credentials_parse(const char *status, struct credentials *credentials);

/* Ours. This needs no /proc, and leaves out the parent and the tracer. */
void credentials_of_self(struct credentials *credentials);

/* As pod specs and docker write it, without "CAP_"; NULL for one that is newer than we are. */
const char *capability_name(int number);

/* Appends the names, with `joint` between them and `last_joint` before the last. */
void capabilities_add_names(struct buffer *out, uint64_t set, const char *joint,
                            const char *last_joint);

/* Appends "the BPF capability" or "the PERFMON and BPF capabilities". */
void capabilities_add_phrase(struct buffer *out, uint64_t set);
