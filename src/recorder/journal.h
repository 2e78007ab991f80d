/*
 * Turns what is observed into records.
 *
 * A thread's equal observations make one sample, which is written when they change. So a sleeping
 * thread costs nothing at a tick: its count follows from the ticks that have passed.
 */
#pragma once

#include "capture/perf_events.h"
#include "recorder/family.h"

enum loss_reason {
    LOST_LATE,
    LOST_TORN,
    LOST_TASKS, /* There was no time to read them all. */
    LOST_RING_FULL,
    LOST_UNJOINED, /* The thread ran on before its Python frames were copied. */
    LOST_TOO_DEEP, /* For an interrupt. The thread's next samples are taken at ticks. */
    LOSS_REASONS,
};

struct journal_label {
    const char *key, *value;
};

/* How the recording describes itself. The strings are borrowed. */
struct journal_heading {
    const char *title;
    const char *engine;
    double rate;
    bool waiting;
    bool unasked_native;
    bool attached;                      /* The job was running before us. */
    const struct journal_label *labels; /* The user's. */
    size_t label_count;
};

struct journal {
    struct tables *tables;
    struct sink sink;
    struct journal_heading heading;
    uint64_t start, wall_start, interval;
    labels_id labels;
    const char *code_outcome; /* "returned" or "raised": what to say of a job that runs on. */

    uint64_t ticks, last_tick; /* How many there have been, and the time of the last. */
    uint64_t repeated;
    uint64_t written_ticks; /* Up to here, no sample is held back. */
    uint64_t open_count;    /* The samples that each tick is worth at present. */
    uint64_t unwritten_losses[LOSS_REASONS];
    uint64_t kept, lost;
    bool resumes;     /* A checkpoint has left samples that begin with the next tick. */
    struct map notes; /* Hashes of those written. */
};

void journal_init(struct journal *journal, struct tables *tables, struct sink sink,
                  struct journal_heading heading, uint64_t interval);
void journal_deinit(struct journal *journal);

/* Writes what a segment begins with. The tables are empty, and no sample is open. */
void journal_begin_segment(struct journal *journal, struct family *family);

/* Which samples to write although they go on. Any cut writes the counters too. */
enum journal_cut {
    CUT_NONE,
    CUT_DUE, /* Those of the threads that have run. */
    CUT_ALL,
};

/* Before the events and the look of a tick: `count` others since the last were just like that. */
void journal_repeat(struct journal *journal, struct family *family, uint64_t count);

/* Takes in a look at the family and the observations that followed, after `skipped` ticks. */
void journal_tick(struct journal *journal, struct family *family, uint64_t now, uint64_t skipped,
                  enum journal_cut cut);

/*
 * Between ticks: writes what is open, up to the last tick, and the counters. Where many threads
 * sleep, those that have been written in the same place before are left for the next CUT_ALL.
 */
void journal_checkpoint(struct journal *journal, struct family *family, uint64_t now);

/* Writes the open sample, which ends with the last tick, and opens `next` with the one at `now`. */
void journal_turn_sample(struct journal *journal, struct journal_thread *thread,
                         struct observation next, uint64_t now);

/* What a thread was doing at an event of its own. */
struct event_observation {
    struct observation observation;
    uint64_t time;
    const struct perf_event *event; /* NULL for time on a CPU. */
    uint64_t weight;                /* Of another event: how many it stands for. */
    bool lacks_python;              /* The stack says so. */
};

/* Takes in one from since the last tick. The next is at `now`. */
void journal_add_event(struct journal *journal, struct subject *subject,
                       struct subject_thread *thread, const struct event_observation *seen,
                       uint64_t now);

/* Writes all that is open. */
void journal_end_segment(struct journal *journal, struct family *family, uint64_t now);

/* Writes a note, unless the same was written before. */
void journal_note(struct journal *journal, uint64_t now, const char *kind, const char *text);

/* `status` is as wait gives it, or -1. `ran_out`: the OOM killer has taken the job's first process.
 */
void journal_outcome(struct journal *journal, uint64_t now, bool ended, int status, bool ran_out);

void journal_event(struct journal *journal, uint64_t now, labels_id labels, const char *kind,
                   labels_id attributes);
void journal_counter(struct journal *journal, uint64_t now, labels_id labels, const char *name,
                     uint64_t value);

/* The subject's highest resident size. */
void journal_peak(struct journal *journal, struct subject *subject, uint64_t now, uint64_t bytes);
