/* Records shortages of memory and OOM kills, and tells of them at once: we may be the next to go.
 */
#pragma once

#include "memory/budget.h"
#include "memory/ledger.h"
#include "memory/termination_log.h"
#include "recorder/phases.h"

struct memory_alarm {
    struct budget *budget;
    struct journal *journal;
    const struct phase_tracker *phases;
    struct ledger *ledger;      /* NULL without --alloc. */
    struct termination_log log; /* Its path may be NULL. */
    /* Gets the records to the disk, and shows `verdict` if that is not NULL. */
    void (*publish)(void *context, const char *verdict);
    void *context;
    struct error warning; /* Why the log could not be written, or empty. */

    bool is_low, is_imminent, is_told;
    unsigned tellings;
    int64_t written_headroom, least_headroom;
    double credit; /* Events that may be written. */
    uint64_t written_at, crowded_since, quiet_until;

    int64_t unclaimed; /* Kills whose victims have yet to be found. */
    uint64_t killed_at, previous_look;
    struct tables frozen; /* Holds the case as it stood at the kill. */
    labels_id frozen_case;
    bool is_inferred;        /* From the removal of the cgroup. */
    struct buffer last_kill; /* In words. */
    bool was_machine_short;  /* Before the kill, which may have freed it all by the next look. */
    bool took_group;
    pid_t first_pid;
    bool took_first; /* The process that the job began with. */
};

/* Set the members before `warning` first. */
void memory_alarm_init(struct memory_alarm *alarm);
void memory_alarm_deinit(struct memory_alarm *alarm);

/* After budget_apply. `kills` are from budget_take_kills, unless they are inferred. */
void memory_alarm_look(struct memory_alarm *alarm, int64_t kills, bool is_inferred, uint64_t now);

/* After the last look. A job that has ended well leaves no message. */
void memory_alarm_finish(struct memory_alarm *alarm, uint64_t now);
