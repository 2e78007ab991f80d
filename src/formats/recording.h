/*
 * A recording that is being turned into some format: read once in sum, and again in order. It may
 * be a merge of many files, and filtered; writers see one stream of records either way.
 */
#pragma once

#include "analysis/aggregate.h"
#include "analysis/merge.h"
#include "base/buffer.h"
#include "base/error.h"

struct recording_input {
    char *name;     /* For messages, and its path if it has no descriptor. */
    int descriptor; /* Seekable, or -1 to open it whenever it is read. Both are the caller's. */
    bool found;     /* By searching a folder: the user did not name it. */
    /* If not NULL, it is no file but stands for those that never came, as this sentence says. */
    const char *absence;

    /* Set by recording_load. */
    uint64_t length; /* Of the whole blocks. What is appended later is never read. */
    bool torn;
    bool is_growing; /* Its writer was alive. It then gets a `descriptor`, if it had none. */
    bool left_out;
    char *failure;     /* Why it is, or NULL if only because it would count twice. */
    char *label;       /* Its name, made unique. NULL if it is the only one. */
    int64_t unix_time; /* Of its start, or NOT_MEASURED. */
};

/* Set the members before `aggregate`; zero the rest. */
struct recording {
    struct recording_input *inputs;
    size_t input_count;
    const char *name;            /* For messages. */
    const struct filter *filter; /* May be NULL. */
    bool groups_are_roots;       /* Writers get the groups' frames from roots.h, not in stacks. */
    /* Told of the bytes read so far in each pass. May be NULL. */
    void (*report_progress)(void *recording, uint64_t bytes_read);
    bool weighs_counts; /* Allocations, by their number and not their bytes. */

    /* Set by recording_load. */
    struct aggregate aggregate;
    bool torn;              /* Any of the inputs is. */
    size_t failures;        /* Inputs that could not be read. */
    struct buffer warnings; /* Lines on those, and on what was malformed in the others. */
    bool loaded;

    struct merge merge;
    struct map selected;   /* The recordings in which the filter finds a sample. */
    uint64_t bytes_passed; /* In this pass, before the current input. */
};

/*
 * Fills in the aggregate. One bad input among several is left out; it fails if none is left, or if
 * the filter selects nothing. Call recording_deinit even then.
 */
MUST_CHECK bool recording_load(struct recording *recording, bool keeps_labels, struct error *error);
void recording_deinit(struct recording *recording);

/* Sends the same records to `sink`, with the ids of the aggregate's tables, input by input. */
MUST_CHECK bool recording_replay_stored(struct recording *recording, struct sink sink,
                                        struct error *error);

/* The same, and then the samples of the views peak and leaks. */
MUST_CHECK bool recording_replay(struct recording *recording, struct sink sink,
                                 struct error *error);

/* A descriptor at the input's start, for the caller to close; or -1. */
int recording_open_input(const struct recording_input *input, struct error *error);

/* The job's title, or a stand-in. */
const char *recording_title(const struct recording *recording);
