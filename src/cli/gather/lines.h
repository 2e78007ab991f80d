/*
 * How a remote Sidelight's words travel: as short lines that each name their sender. srun keeps
 * such lines whole when many tasks share its output, and a site's banners can be told from them.
 *
 *     @sidelight KIND NAME DATA
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

#define GATHER_MARK "@sidelight "

/* It changes with the lines, and with the form of a dump in dump/wire.c. */
#define GATHER_PROTOCOL "1"

/*
 * The other way there are only single bytes, to show that someone still listens: a carrier that is
 * killed may leave the remote standard input open. Each is the seconds within which the next comes.
 */
#define GATHER_PULSE (5 * SECOND)
#define GATHER_FIRST_LEASE (60 * SECOND)

enum gather_line_kind {
    GATHER_LINE_START = 's',   /* The protocol. */
    GATHER_LINE_ALIVE = 'a',   /* No data. */
    GATHER_LINE_DATA = 'd',    /* The next piece of standard output. */
    GATHER_LINE_MESSAGE = 'm', /* A line of standard error. */
    GATHER_LINE_END = 'e',     /* The exit status, a space, and the length of standard output. */
};

struct gather_line {
    enum gather_line_kind kind;
    const char *name; /* It has no space, and may be empty. */
    const char *data; /* A zero follows it. */
    size_t length;
};

/* Appends the line. Data that is too long goes on in further ones. */
void gather_line_add(struct buffer *out, struct gather_line line);

/* `text` has no newline. It is decoded in place, and `line` points into it. */
bool gather_line_parse(char *text, struct gather_line *line);

/* Calls `take` for each whole line in `pending`, and leaves the rest there unless `is_last`. */
void gather_split_lines(struct buffer *pending, bool is_last,
                        void (*take)(void *context, char *line), void *context);
