/*
 * Starts the best engine for events. The kernel takes tens of milliseconds to verify a program and
 * to set up its first perf event, which a job that we have launched would spend unseen. So this can
 * be done on a thread of its own, while ticks take the samples.
 */
#pragma once

#include "capture/events/event_engine.h"

/* `bpf`, or else `perf` if that `may_be_perf`. NULL on failure. */
struct event_engine *engine_start_now(const struct event_engine_needs *needs, bool may_be_perf,
                                      struct error *error);

struct engine_start;

/* NULL if there is no thread to be had. */
struct engine_start *engine_start_begin(const struct event_engine_needs *needs, bool may_be_perf);

/* Never waits. If it is over, frees `*start` and gives what engine_start_now did. */
bool engine_start_finish(struct engine_start **start, struct event_engine **engine,
                         struct error *error);

/* Never waits either: a thread that is still at work cleans up after itself. */
void engine_start_abandon(struct engine_start **start);
