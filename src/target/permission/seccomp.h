/* Whether a seccomp filter keeps us from a system call. */
#pragma once

#include "base/common.h"

enum gated_call {
    CALL_READ_MEMORY,
    CALL_PTRACE,
    CALL_PERF,
    CALL_BPF,
    CALL_COUNT
};

const char *gated_call_name(enum gated_call call);

bool seccomp_is_on(void);

/*
 * Ask before making the call, since a filter may kill whoever makes it. Under a filter the answer
 * costs one short-lived child, once.
 */
bool seccomp_denies(enum gated_call call);
