/* The facts by which the kernel decides what we may do to a job. Finding them changes nothing. */
#pragma once

#include <limits.h>

#include "target/permission/credentials.h"
#include "target/process.h"

enum setting {
    SETTING_YAMA,
    SETTING_PARANOID,
    SETTING_KPTR,
    SETTING_BPF,
    SETTING_COUNT
};

#define SETTING_ABSENT INT_MIN

/* As sysctl names it. */
const char *setting_name(enum setting setting);

/* Ours, and the machine's. */
struct standing {
    uint32_t uid, gid;
    uint64_t effective, bounding;
    int settings[SETTING_COUNT];
    bool own_user_namespace; /* Ours is not the machine's first. */
    bool has_perfmon; /* The kernel has PERFMON and BPF, which came out of SYS_ADMIN in 5.8. */
};

/* Found once. */
const struct standing *standing_get(void);

enum kinship {
    KIN_SAME, /* The job is in our user namespace. */
    KIN_BELOW,
    KIN_OWNED,   /* Below ours, and made by our user, who has every capability there. */
    KIN_FOREIGN, /* Above or beside ours, where no capability of ours counts. */
};

struct situation {
    struct standing us;
    unsigned
        denied_calls;    /* A bit for each gated_call that seccomp denies, of those asked about. */
    bool perf_is_closed; /* This kernel gives perf_event_paranoid above 2 a meaning. */

    struct credentials job;
    enum kinship kinship;
    bool undumpable;
    bool undumpable_is_guess;
    bool yama_exempts; /* The job descends from us, or has named us as its tracer. */
    bool inherits;     /* We started it, so it would have whichever user we had. */
};

/* Leaves `denied_calls` and `perf_is_closed` empty. Fails if the process has gone. */
MUST_CHECK bool situation_find(struct situation *situation, const struct process *process);
