/* Another tool's profile while it is being read, and the limits that all importers share. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "profile/records.h"

enum {
    DRAFT_WARNING_LIMIT = 20,
    DRAFT_DEPTH_LIMIT = 100000,
    DRAFT_ITEM_LIMIT = 20000000, /* Of samples, and of the entries in any of a file's tables. */
};

/* The largest number that a double holds exactly, and so the limit of a count. */
#define DRAFT_COUNT_LIMIT ((uint64_t)1 << 53)
#define DRAFT_WEIGHT_LIMIT ((uint64_t)1 << 62)

/* For samples whose file does not say how far apart they were. It is py-spy's default. */
#define DRAFT_NOMINAL_INTERVAL (10 * MILLISECOND)

/* Each error is a cause and a remedy, to which the caller adds the file's name. */
struct draft {
    struct tables *tables;
    const char *name;
    struct buffer *warnings; /* May be NULL. */
    struct error *error;

    /* What the importer learns. The strings are literals, or belong to the tables. */
    const char *title; /* NULL for the file's name. */
    const char *view;
    bool omits_waiting;
    bool timed;         /* The samples' times mean something. */
    uint64_t interval;  /* Between samples, or 0 if unknown. */
    uint64_t unix_time; /* These two are 0 if unknown. */
    uint64_t duration;

    VECTOR(struct sample) samples;
    uint64_t malformed;
    struct buffer first_fault;
    size_t size_before;
    uint64_t frames_seen;
    VECTOR(string_id) notes;

    VECTOR(struct spelling) spellings;
    struct map spelling_index;
};

void draft_init(struct draft *draft, struct tables *tables, const char *name,
                struct buffer *warnings, struct error *error);
void draft_deinit(struct draft *draft);

/* Reports a part that is left out. `part` is what `number` counts, such as "line". */
void draft_warn(struct draft *draft, const char *part, uint64_t number, const char *fault);

/* Reports, and keeps as a note, something about the whole file. */
void draft_note(struct draft *draft, const char *text);

/* Fails with the words for a count of `what` that is over DRAFT_ITEM_LIMIT. */
MUST_CHECK bool draft_check_count(struct draft *draft, size_t count, const char *what);

/* Call for each stack. Fails if it is too deep, or if the file has come to take too much. */
MUST_CHECK bool draft_check_stack(struct draft *draft, size_t depth, const char *part,
                                  uint64_t number);

/*
 * A time sample needs a count, a weight or both. Without a weight it gets the interval's. If any
 * lacks a count, or the counts are not in proportion to the weights, all are counted by weight.
 */
MUST_CHECK bool draft_add(struct draft *draft, struct sample sample);

/* Where to keep the frame that this text stands for; it holds 0 at first, and lasts one call. */
frame_id *draft_recall(struct draft *draft, const char *text, size_t length);

/* Completes the samples, and sends them as a recording that `kind` of file was the source of. */
MUST_CHECK bool draft_send(struct draft *draft, const char *kind, struct sink sink);
