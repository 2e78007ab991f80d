/* What the files of the ledger share. */
#pragma once

#include "memory/ledger.h"
#include "memory/ledger_blocks.h"
#include "profile/copier.h"

enum {
    LEDGER_ENDED_LIMIT = 64, /* The processes whose last holdings are remembered. */
    /* A job can claim any number of these without having them. */
    LEDGER_BLOCK_LIMIT = 40 << 20, /* In all processes. One table holds them in 2 GiB. */
    LEDGER_SPAN_LIMIT = 1 << 18,   /* In each list of a process. */
    LEDGER_LARGE = 1 << 20,        /* From this size, a block's pages are looked at. */
};

struct sum {
    uint64_t bytes, count;
};

/* The ids are of the recorder's tables, or once those have been emptied, of the ledger's own. */
struct ledger_names {
    labels_id labels;
    stack_id stack;
    bool are_own;
};

/* A thread, allocator, stack and class of size. */
struct site {
    struct ledger_names names;
    uint32_t flags;  /* Of its records. */
    uint32_t births; /* One more than the index of this step's, or 0. */
    bool is_used;
    struct sum alive;
    uint64_t untouched; /* As written. */
};

/*
 * What a step has seen is kept in two parts, before and after its highest point so far. When that
 * moves on, all that is after becomes before. `peak` tells which highest point the parts refer to,
 * so that this is done only when they are next used.
 */
struct births {
    uint32_t site;
    uint64_t peak;
    struct sum before; /* Alive at the peak. */
    struct sum passed; /* Those of them that have been freed since. */
    struct sum after;  /* Alive now. */
    struct sum brief, temporary;
};

struct deaths {
    uint32_t site;
    uint64_t born; /* A time. */
    uint64_t peak;
    struct sum before, after;
};

/* The allocations up to `serial`, and after those of the moment before, were written with `time`.
 */
struct moment {
    uint64_t serial, time;
};

/* The addresses of a block, or of what is left of a mapping. */
struct span {
    struct block block;
    uint64_t end;

    /* For a watch. These are shares of `block.bytes`. */
    uint64_t untouched, written;
    uint64_t last_look, still_since, wait;
    bool is_seen;
    uint64_t died_at;    /* The process's serial. */
    uint64_t found_dead; /* The time of the next tick, or 0. */
};

/* In order of address, and not overlapping. */
typedef VECTOR(struct span) span_list;

struct ledger_process {
    struct ledger *ledger;
    pid_t pid;
    struct ledger_names names;
    uint64_t mean;
    bool is_announced; /* In this segment. */

    struct blocks blocks;
    span_list mappings;
    span_list watches; /* The large blocks and mappings that may have untouched pages. */
    VECTOR(struct span) dead_watches;
    size_t next_watch;

    VECTOR(struct site) sites;
    VECTOR(uint32_t) spare_sites;
    struct map site_index; /* By the ids of the recorder's tables. */

    uint64_t serial; /* Of the latest allocation. */
    uint64_t level, highest_level;
    VECTOR(struct moment) moments;
    size_t moment_limit, recent_moment;

    struct step {
        uint64_t time, serial, level; /* At its start. */
        uint64_t peak_time, peak_serial, peak_level;
        bool is_split; /* These two are settled when it ends. */
        uint64_t end;
    } step;
    VECTOR(struct births) births;
    VECTOR(struct deaths) deaths;
    struct map deaths_index;
};

struct ended_process {
    pid_t pid;
    struct ledger_holdings holdings; /* With stacks of the ledger's own tables. */
};

struct ledger {
    struct tables *tables;
    struct sink sink;
    struct tables own_tables;
    struct copier to_own, from_own;
    VECTOR(struct ledger_process *) processes;
    struct ended_process ended[LEDGER_ENDED_LIMIT];
    size_t ended_count; /* Of all time; the oldest are overwritten. */
    size_t block_count;
    uint64_t last_tick;
    uint64_t random;
    uint64_t reads_paid_until; /* A time: each read of a page map moves it on. */
    size_t next_process;
    VECTOR(struct sample) records; /* Empty, except while a step is being written. */
};

/* ledger_records.c */

/* What a record says, apart from its site and its sum. */
struct entry {
    enum metric metric;
    uint64_t from, to;
    uint32_t flags;
};

/* Gives the names ids in the recorder's tables. */
void ledger_restore_names(struct ledger *ledger, struct ledger_names *names);

/* Keeps a record for the site at `index`, unless the sum is empty, until `records_write`. */
void records_add(struct ledger_process *process, uint32_t index, struct sum sum,
                 struct entry entry);
void records_write(struct ledger *ledger);

/* ledger_steps.c */

void step_add_birth(struct ledger_process *process, const struct block *block, uint64_t time);
void step_add_death(struct ledger_process *process, const struct block *block, bool temporary);

/* Writes the step and begins the next. */
void step_finish(struct ledger_process *process, uint64_t now);

/* After the last step: writes that what is alive has gone with the process. */
void step_write_end(struct ledger_process *process);

/* ledger_spans.c */

/* The index of the first span that ends after `address`, or the count. */
size_t spans_find(const span_list *spans, uint64_t address);
void spans_insert(span_list *spans, struct span span);

/* Removes what lies from `start` to `end`, and hands each piece of that to `take`. */
void spans_cut(span_list *spans, uint64_t start, uint64_t end,
               void (*take)(void *context, const struct span *piece), void *context);

/* ledger_pages.c */

void pages_watch(struct ledger_process *process, const struct block *block, uint64_t size);
void pages_unwatch(struct ledger_process *process, uint64_t start, uint64_t end);

/* Looks at the watches that are due, as far as the budget goes. */
void pages_look(struct ledger_process *process, uint64_t now);

/* The untouched bytes of a watch, as far as they can still be believed. */
uint64_t pages_untouched(const struct span *watch, uint64_t now);
