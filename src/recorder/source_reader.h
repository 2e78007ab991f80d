/*
 * Reads the source of frames on a thread of its own, since a file can take any time to answer. It
 * reads below the process's root and with the process's rights, and gives each line once.
 */
#pragma once

#include "profile/tables.h"
#include "target/process.h"

struct source_reader;

struct source_piece {
    char *file; /* As the frame has it. */
    uint32_t first_line;
    char *text; /* Lines, with a newline between them; NULL if `pid` has no such file. */
    pid_t pid;
};

typedef VECTOR(struct source_piece) source_piece_list;

/* NULL if no thread can be started. */
struct source_reader *source_reader_create(void);

/* A thread that is stuck in a file system is left to clean up after itself. */
void source_reader_destroy(struct source_reader *reader);

/* Never waits. False if the reader is too far behind, or the process has gone. */
bool source_reader_ask(struct source_reader *reader, struct process *process,
                       const struct tables *tables, const frame_id *frames, size_t count);

/* Lines that were given before are given again when they are next asked for. */
void source_reader_forget(struct source_reader *reader);

/* Waits until all is read or the deadline has passed. Free the pieces' strings, and the list. */
source_piece_list source_reader_take(struct source_reader *reader, uint64_t deadline);
