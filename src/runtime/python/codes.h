/*
 * Names and lines for frames, read once per code object.
 *
 * A freed code object's address is soon reused, often with its name and file at their old addresses
 * too. So an entry is checked against the process whenever a stack uses it, unless the interpreter
 * vouches that no code has been freed meanwhile.
 */
#pragma once

#include "profile/tables.h"
#include "runtime/python/file_names.h"
#include "runtime/python/runtime.h"
#include "runtime/python/walker.h"

struct python_codes;

/* The arguments must outlive it.  */
struct python_codes *python_codes_create(const struct python_runtime *runtime,
                                         struct tables *tables, struct python_files files);
void python_codes_destroy(struct python_codes *codes);

/* Drops every entry, as is needed when the tables are emptied. */
void python_codes_clear(struct python_codes *codes);

/*
 * Checks or reads the code objects of a stack that has just been walked.
 *
 * Returns true if some are in doubt: code is being replaced, so they may have taken their addresses
 * after the walk, and not be what the frames ran.
 */
bool python_codes_refresh(struct python_codes *codes, const struct python_stack *stack);

/*
 * Instead of a refresh, for frames that have an `identity`: reads new code from the copy that was
 * made with them, so nothing is in doubt. Fails if some is neither known nor there. It drops no
 * entry, so clear a cache that is full.
 */
bool python_codes_adopt(struct python_codes *codes, const struct python_stack *stack,
                        const struct memory *copy);

/*
 * The same for a frame that was copied but is no part of the stack. Texts are copied only once, so
 * the next sample may need these. The frame may be stale, and what is not sound is passed over.
 */
void python_codes_adopt_stray(struct python_codes *codes, const struct python_frame *frame,
                              const struct memory *copy);

bool python_codes_is_full(const struct python_codes *codes);

/*
 * While this stays the same and is not 0, every entry still gives the names that it gave, and the
 * next refresh drops none.
 */
uint64_t python_codes_edition(const struct python_codes *codes);

/* About the code that the last refresh left in doubt: whether all of it is still in place, */
bool python_codes_doubted_remain(const struct python_codes *codes);
/* and whether it includes this frame's. */
bool python_codes_is_doubted(const struct python_codes *codes, const struct python_frame *frame);

enum python_naming {
    PYTHON_NAMED,
    PYTHON_HIDDEN,  /* It has not begun to run, and Python itself would leave it out. */
    PYTHON_UNNAMED, /* Its code cannot be read, or its instruction is not in that code. */
};

/* For a frame of the stack that was refreshed last. */
enum python_naming python_codes_name(struct python_codes *codes, const struct python_frame *frame,
                                     frame_id *named);
