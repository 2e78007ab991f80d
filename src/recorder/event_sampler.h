/* Turns the copies that were made at the threads' own events into observations. */
#pragma once

#include "capture/events/raw_sample.h"
#include "recorder/arming.h"
#include "recorder/journal.h"
#include "runtime/kernel/kernel_frames.h"

struct event_sampler;

typedef void event_taker(void *context, struct subject *subject, struct subject_thread *thread,
                         const struct event_observation *seen);

struct event_sampler {
    struct arming arming;
    struct raw_sample sample;      /* During a call of the taker, the one that it is given. */
    struct kernel_frames *kernel;  /* Or NULL. */
    uint64_t losses[LOSS_REASONS]; /* The caller takes them away. */

    event_taker *take;
    void *context;
};

/* The arguments must outlive it, and so must the threads that it has armed. */
void event_sampler_init(struct event_sampler *sampler, const struct engines *engines,
                        struct tables *tables, uint64_t interval);
void event_sampler_deinit(struct event_sampler *sampler);

/* Call before a look at the family, which forgets the threads and programs that have ended. */
void event_sampler_drain(struct event_sampler *sampler, event_taker *take, void *context);

/* Call when the tables have been emptied. */
void event_sampler_forget_names(struct event_sampler *sampler);
