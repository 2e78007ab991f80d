/* One program of the job: what its ring says, as calls of the ledger. */
#pragma once

#include "memory/ledger.h"
#include "recorder/allocations_ring.h"
#include "recorder/allocations_stack.h"
#include "recorder/journal.h"

enum {
    ALLOC_BATCH_WORDS = 1 << 16 /* More than any record has. */
};

/* What all programs share. */
struct alloc_setting {
    struct ledger *ledger;
    struct journal *journal;
    uint64_t interval;
    bool shows_plumbing;
    uint64_t *batch;
};

struct alloc_program {
    const struct alloc_setting *setting;
    struct alloc_ring ring;
    struct alloc_stack *stack;
    struct ledger_process *account; /* NULL before its first allocation, and after its end. */
    uint64_t found_at_tick;
    uint64_t refused; /* Allocations for which the ledger had no room. */

    /* The caller sets these before each drain. `subject` may be NULL. */
    struct subject *subject;
    labels_id inherited_labels; /* Where there is no subject: its parent's, or 0. */

    pid_t pid;
    labels_id labels;
    struct alloc_thread {
        pid_t tid;
        uint64_t ident, interpreter;
        labels_id labels; /* 0 until they are needed. */
    } thread;
    struct map thread_labels;
};

/* Takes the file of this name from the folder. NULL if it is no ring. */
struct alloc_program *alloc_program_create(const struct alloc_setting *setting, int folder,
                                           const char *name, uint64_t capacity);
void alloc_program_destroy(struct alloc_program *program);

/*
 * Reads up to a ringful, and returns how many words that was. Records that are far costlier than
 * any program's wait for the next call; if this `is_last`, the ring counts as damaged instead.
 */
uint64_t alloc_program_drain(struct alloc_program *program, uint64_t now, bool is_last);

/* What it holds has leaked, unless it has called exec. */
void alloc_program_end(struct alloc_program *program, uint64_t now);

/* Call when the tables have been emptied. */
void alloc_program_forget_names(struct alloc_program *program);
