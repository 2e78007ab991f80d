/* The system calls in which a thread can sleep, by their numbers on this architecture. */
#pragma once

#include "base/common.h"

struct system_call {
    const char *name;
    bool on_files; /* It reads, writes or looks up files. */
};

/* NULL for any other number. */
const struct system_call *system_call_find(int64_t number);
