/*
 * Finds the least privilege that lifts a refusal, by changing the situation in every way that users
 * can and keeping the smallest changes that the rules have nothing against.
 */
#pragma once

#include "target/permission/rules.h"
#include "target/permission/seccomp.h"

/* What users would change. */
struct remedy {
    bool launch; /* Start the job with `run`. */
    bool detach; /* Take the debugger off it. */
    bool sets_uid, sets_gid;
    uint32_t uid, gid; /* Ours afterwards, whether set or not. */
    uint64_t capabilities;
    unsigned allowed_calls; /* To be let through the seccomp filter. */
    bool leave_user_namespace;
    int settings[SETTING_COUNT]; /* SETTING_ABSENT where it stays. */
};

enum {
    REMEDY_LIMIT = 3
};

/*
 * Finds remedies after which both the means and reading memory have no obstacle, and that have no
 * part to spare. The least privilege comes first. Returns how many there are.
 */
size_t remedies_find(const struct situation *situation, enum means means,
                     struct remedy remedies[static REMEDY_LIMIT]);

/* Whether a filter that denies the call could be a default one, which a capability would open. */
bool remedies_may_open(const struct situation *situation, enum gated_call call);
