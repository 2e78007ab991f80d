/* Makes ticks cheaper while nothing changes: rarer, past idle processes, and off the job's CPUs. */
#pragma once

#include "recorder/sampler.h"

/* At the end of each tick. */
void sampler_pace(struct sampler *sampler, struct family *family, uint64_t now);

/* How far apart ticks may be, if timers have taken all the samples lately; else 0. */
uint64_t sampler_rest(const struct sampler *sampler, uint64_t now);

/* Where waiting is sampled: how many of the next ticks may be taken to be like the last. */
uint64_t sampler_repeats(const struct sampler *sampler, uint64_t now);
