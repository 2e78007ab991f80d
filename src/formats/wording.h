/* Quantities and outcomes as people read them. Each function appends. */
#pragma once

#include "analysis/summary.h"
#include "base/buffer.h"

/* 12,345 */
void wording_add_count(struct buffer *out, uint64_t count);

/* 250 ms, 41.2 s, 12 min 5 s, 3 h 20 min */
void wording_add_duration(struct buffer *out, uint64_t nanoseconds);

/* 1.9 GiB */
void wording_add_bytes(struct buffer *out, uint64_t bytes);

/* 12,345 samples on a CPU; 12,345 page-faults; 1.9 GiB of alloc_space; an estimated 2 GiB allocated
 */
void wording_add_amount(struct buffer *out, struct view view, uint64_t amount);

/* samples on a CPU; page-faults */
void wording_add_counted(struct buffer *out, struct view view);

/* exited with status 0; killed by SIGKILL (rank 5) */
void wording_add_outcome(struct buffer *out, const struct outcome *outcome);

/* 4,105 samples on a CPU · 3 lost · 41.2 s · exited with status 0; less for another tool's file */
void wording_add_overview(struct buffer *out, const struct summary *summary, struct view view,
                          uint64_t amount);

/* 4,105 kept, 3 lost (3 late) */
void wording_add_samples(struct buffer *out, const struct summary *summary);
