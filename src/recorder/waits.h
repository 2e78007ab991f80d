/* Says why a thread is not running, in its observation's `wait`. */
#pragma once

#include "recorder/family.h"

/* Call just after the thread has been observed. It does nothing unless that found it asleep. */
void waits_explain_sleeper(const struct subject *subject, struct subject_thread *thread);

/* Call once all due threads have been observed. `interval` is 0 for a single sample. */
void waits_explain_queued(struct family *family, uint64_t now, uint64_t interval);

void subject_limits_destroy(struct subject_limits *limits);
