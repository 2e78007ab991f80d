/* Takes one observation of every thread that is due, with the best engine for each. */
#pragma once

#include "capture/preempt_engine.h"
#include "capture/ptrace_engine.h"
#include "capture/read_engine.h"
#include "recorder/family.h"

enum engine {
    ENGINE_AUTO,
    ENGINE_PREEMPT,
    ENGINE_READ,
    ENGINE_PTRACE,
};

/* Which native frames a stack has. */
enum native_detail {
    NATIVE_NONE,
    NATIVE_CALLED, /* Without those that start the interpreter or only pass on its calls. */
    NATIVE_ALL,
};

/* By the enum's values, then NULL. */
const char *engine_name(size_t engine);

struct sampler {
    bool wants_waiting;
    enum native_detail native;
    uint64_t interval; /* Between samples; 0 for a single one. */
    /* Set when running threads had to be left to `read`: the words that follow "because". */
    const char *fallback_reason;
    /* Samples that the threads' CPU time shows to be missing. The caller takes them away. */
    uint64_t missed;
    bool starved; /* Set when even `read` missed some. */

    uint64_t last_look;
    struct preempt_engine *preempt; /* At most one of these two is set. */
    struct ptrace_engine *ptrace;
    struct native_copy copy;
    struct read_engine read;
    VECTOR(struct capture *) active;
};

/* Call these three from the same thread. */
void sampler_init(struct sampler *sampler, enum engine engine, enum native_detail native,
                  bool wants_waiting, uint64_t interval);
void sampler_deinit(struct sampler *sampler);

/*
 * Sets the `observation` of the due threads. The family was looked at, at `now`, just before.
 * `on_time` says that no tick was skipped since the last call.
 */
void sampler_observe(struct sampler *sampler, struct family *family, uint64_t now, bool on_time);
