/*
 * Runs the commands that reach Sidelights on other machines, such as srun and kubectl, and keeps
 * what they send. No shell is involved. commands.h builds `record` and `dump` on this.
 *
 * A source is one remote place: a node or a pod. It is served by one command at a time, and a
 * command's `ended` may start the next, to prepare a source in steps or to try it again.
 *
 * A command is either plain or relayed:
 * - Plain: its standard output is the answer, and its exit status says whether that is good.
 * - Relayed: it ends in `sidelight COMMAND --gathered` (relay.h), which tells of its own
 *   start and end and shows each second that it is alive. Its standard input is held open, and
 *   closing that makes it finish. So the carrier must pass standard input on, with no terminal.
 *
 * Standard error is printed under the source's name, each text once. What was said just before a
 * failure becomes its reason instead.
 *
 * Commands have process groups of their own, so Ctrl-C reaches only us. The first SIGINT, SIGTERM,
 * SIGHUP or SIGQUIT asks relayed commands that are under way to finish, and ends the others; a
 * second one ends all. If we die, they get SIGTERM and their standard input closes.
 */
#pragma once

#include <signal.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/map.h"
#include "cli/command.h"

#define GATHER_PATIENCE (30 * SECOND)

enum gather_state {
    GATHER_WAITING,  /* For a command, or for the first word of a relayed one. */
    GATHER_RUNNING,  /* The remote Sidelight has started. */
    GATHER_ANSWERED, /* In full, with status 0. */
    GATHER_EMPTY,    /* The remote Sidelight found no such job there. */
    GATHER_FAILED,   /* A part of the answer may have come. */
};

struct gather_source {
    char *name;
    void *context; /* The caller's. */

    /* Of its latest command. */
    enum gather_state state;
    bool has_started; /* It has been GATHER_RUNNING. */
    int status;       /* The exit status, remote if relayed; or -1. */
    char *reason;     /* If it is empty or has failed. */
    int output;       /* A scratch file, or -1 while nothing has come. */
    uint64_t length;

    uint64_t started_at, heard_at, said_at;
    struct buffer said; /* Lines not yet printed. */
    char *last_said;
};

struct gather;

struct gather_command {
    char *const *argv;                    /* Ends with NULL. The first is looked up on PATH. */
    struct gather_source *const *sources; /* Several only if relayed, by --gathered=NAME. */
    size_t source_count;
    bool is_relayed;
    const char *feed;  /* A file for its standard input, or NULL. A plain one's is then closed. */
    uint64_t patience; /* In place of the gather's, until a source has started; or 0. */
    bool is_quiet;     /* The carrier's standard error only serves as a reason. */
    const char *noise; /* Static. Its lines that hold this are dropped; or NULL. */
    bool is_cleanup;   /* It runs even after the first Ctrl-C. */

    /* May be NULL. Called once it is gone or was dropped, and each source's state is final. */
    void (*ended)(struct gather *gather, const struct gather_command *command);
    void *context;
};

struct gather {
    /* gather_init sets these, and the caller may change them before gather_run. */
    const char *noun;      /* "node" or "pod": for messages, and a label's key. */
    size_t starting_limit; /* Commands that are plain, or whose sources have yet to start: 16. */
    size_t running_limit;  /* All commands: 256. */
    uint64_t patience;     /* For a source that neither says nor takes anything: 30 s. */
    uint64_t duration;     /* What a started source needs, which may take `patience` more; or 0. */
    uint64_t lag; /* If not 0: who has sent nothing this long after an answer counts as empty. */
    bool expects_empty;   /* Sources that are GATHER_EMPTY are not worth a word. */
    const char *activity; /* Such as "Sampling", to show progress on a terminal; or NULL. */
    const char *scratch;  /* Scratch files go beside this path; "-" is the temporary folder. */

    /* May be NULL. Called at least ten times a second; true keeps gather_run from returning. */
    bool (*tick)(void *context);
    void *tick_context;

    VECTOR(struct gather_source *) sources;
    int interruptions; /* Signals so far. */

    VECTOR(struct gather_child *) children;
    uint64_t first_answer_at;
    struct map printed;
    size_t unprinted;
    int signals;
    sigset_t mask;
};

void gather_init(struct gather *gather, const char *noun);
void gather_deinit(struct gather *gather);

/* The source lives as long as the gather. Merges keep the order in which sources were added. */
struct gather_source *gather_add_source(struct gather *gather, const char *name);

/* Queues a copy of the command and of what it points to. Its sources begin afresh. */
void gather_start(struct gather *gather, const struct gather_command *command);

/*
 * Returns when no command is left, running or queued. It may be called again. From the first call
 * until gather_deinit, the signals above are blocked, so that what was gathered gets written.
 */
void gather_run(struct gather *gather);

/* Gives up on a source that has no command running, for a reason of the caller's. */
void gather_fail(struct gather_source *source, const char *format, ...) PRINTF_LIKE(2);

/* Replaces `contents` with what the source has sent. */
MUST_CHECK bool gather_read(const struct gather_source *source, struct buffer *contents,
                            struct error *error);

typedef VECTOR(char *) gather_words;

/* Adds a word, and keeps a NULL after the last. All zeroes is an empty list. */
void gather_words_add(gather_words *words, const char *format, ...) PRINTF_LIKE(2);
void gather_words_deinit(gather_words *words);

/* Adds sentences without full stops that name the sources in that state, by their reasons. */
void gather_describe(const struct gather *gather, enum gather_state state, gather_words *sentences);
