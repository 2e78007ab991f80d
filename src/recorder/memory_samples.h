/* What samples tell the memory accounts: who is touching pages, and where each process is. */
#pragma once

#include "memory/budget.h"
#include "recorder/journal.h"

/* One that a timer has taken. */
void memory_samples_take_timed(struct budget *budget, struct subject *subject,
                               struct subject_thread *thread, const struct event_observation *seen,
                               bool has_kernel_frames);

/* Those of the tick that has just been. */
void memory_samples_take_due(struct budget *budget, struct subject *subject, uint64_t now);

/* Finds the stack that started a young process, while its parent is still there. */
void memory_samples_find_origin(const struct family *family, const struct subject *child,
                                const struct tables *tables);
