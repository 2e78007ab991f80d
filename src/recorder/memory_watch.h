/* Follows a job's memory beside its stacks: at ticks, and between them as headroom shrinks. */
#pragma once

#include "recorder/memory_alarm.h"
#include "target/throttling.h"

/* All zeroes watches nothing, and may be given to every function. It stays where it is. */
struct memory_watch {
    struct journal *journal;
    struct family *family;
    struct budget budget;
    struct memory_alarm alarm;
    uint64_t due, last_tick, tick_before;

    struct level levels[MEMORY_KINDS];
    int64_t written_limit, written_pressure;
    int64_t stall;
    uint64_t stall_read_at;

    struct throttling throttling;
    uint64_t throttling_due, written_periods;
};

/* `alarm` has its phases, log and `publish` set. The journal has begun. */
void memory_watch_init(struct memory_watch *watch, struct journal *journal, struct family *family,
                       struct memory_alarm alarm);
void memory_watch_deinit(struct memory_watch *watch);

/* A sample that a thread's timer has taken. */
void memory_watch_see(struct memory_watch *watch, struct subject *subject,
                      struct subject_thread *thread, const struct event_observation *seen,
                      bool has_kernel_frames);

/* After journal_tick. */
void memory_watch_tick(struct memory_watch *watch, uint64_t now);

/* Whether memory has stood still lately, and is not short. */
bool memory_watch_is_calm(const struct memory_watch *watch);

/* When to call memory_watch_look, if no tick comes first; or NO_DEADLINE. */
uint64_t memory_watch_due(const struct memory_watch *watch);
void memory_watch_look(struct memory_watch *watch, uint64_t now);

/* Before the tables are emptied, and once the journal has begun the next segment. */
void memory_watch_end_segment(struct memory_watch *watch);
void memory_watch_begin_segment(struct memory_watch *watch);

/* Takes a last look. */
void memory_watch_finish(struct memory_watch *watch);
