/* Tells whether any process or thread has begun, for far less than listing children costs. */
#pragma once

#include "base/common.h"

struct pid_counter {
    int file; /* Or -1, where the kernel's count cannot be had. */
    uint64_t newest, changed_at;
};

void pid_counter_init(struct pid_counter *counter);
void pid_counter_deinit(struct pid_counter *counter);

/* When it was last seen to change, in our PID namespace or below. `now` if that is not known. */
uint64_t pid_counter_changed_at(struct pid_counter *counter, uint64_t now);
