/*
 * Follows a thread's chain of Python frames. The walker is pure: it sees memory through a callback,
 * allocates nothing and names nothing, so it is quick enough to run while the thread waits for us.
 */
#pragma once

#include "runtime/python/layout.h"

struct python_walker {
    const struct python_layout *layout;
    uint64_t runtime; /* The address of _PyRuntime. */
    void *context;
    /* The bytes at `address`, valid until the next call, or NULL. */
    const uint8_t *(*view)(void *context, uint64_t address, size_t length);
    /* The thread may have run during the copy. The result then needs python_settle_stack. */
    bool moving;
    bool runnable;      /* It was not asleep. */
    bool wants_anchors; /* Also where they take more reads. */
};

/* A PyThreadState. A thread has one for each interpreter that it has entered. */
struct python_thread_state {
    uint64_t address;
    uint64_t interpreter;
    uint64_t ident; /* threading.get_ident() */
    /* Before 3.13 any thread may borrow a subinterpreter's first state, leaving `ident` as it is.
     */
    bool lent;
};

enum python_frame_flag {
    PYTHON_FRAME_ENTRY = 1 << 0,      /* It was called from C, not by its caller's bytecode. */
    PYTHON_FRAME_GENERATOR = 1 << 1,  /* Or a coroutine: it lives in that object. */
    PYTHON_FRAME_IDLE = 1 << 2,       /* Before 3.11: it has not begun, or has left off. */
    PYTHON_FRAME_COLLECTING = 1 << 3, /* The garbage collector is running on top of it. */
};

struct python_frame {
    uint64_t address;
    uint64_t code;
    uint64_t instruction; /* An address; before 3.11, a signed offset in bytes. */
    uint64_t function;    /* From 3.11. */
    uint64_t stack_top;   /* From 3.11: where the frame saved it, or 0. */
    uint64_t anchor;      /* Of an entry: an address in the C frame of its evaluator, or 0. */
    uint64_t identity;    /* Of its code, if that was copied with it; an odd number. Else 0. */
    uint32_t bytecode_index;
    uint32_t flags;
};

/* The caller provides `frames` and `capacity`. */
struct python_stack {
    struct python_frame *frames; /* Leaf first. */
    size_t capacity;
    size_t count;
    bool cut; /* There are more frames towards the root than there was room for. */
    bool has_anchors;
    bool holds_gil;
    bool collecting;          /* Garbage, in a version that does not say from which frame. */
    uint64_t code_generation; /* Unchanged only if no code was freed; 0 if that is not known. */
    uint64_t running_since;   /* The caller's: about when it was copied, unless its thread slept. */
};

enum python_walk_result {
    PYTHON_WALKED,
    PYTHON_WALK_BROKEN, /* The chain does not lead to a root: it was changing. */
    PYTHON_WALK_STALE,  /* A state has been freed or has gone to another thread. */
};

/* Joins the frames of one thread's states, which come newest interpreter first. */
enum python_walk_result python_walk(const struct python_walker *walker,
                                    const struct python_thread_state *states, size_t state_count,
                                    struct python_stack *stack);

struct python_extent {
    uint64_t address, length;
};

enum {
    PYTHON_EXTENT_LIMIT = 8
};

/* All that a walk reads for a state but its frames and cframes. Returns how many there are. */
size_t python_walk_extents(const struct python_layout *layout, uint64_t runtime,
                           const struct python_thread_state *state,
                           struct python_extent extents[static PYTHON_EXTENT_LIMIT]);

/* Where a cframe has its caller's, or -1. */
int32_t python_cframe_link(const struct python_layout *layout);

/* How much of a frame a walk reads. */
size_t python_frame_head_size(const struct python_layout *layout);

/* One frame and the address of its caller. A shim has no `code`. */
bool python_read_frame(const struct python_walker *walker, uint64_t address,
                       struct python_frame *frame, uint64_t *previous);

/* The unsigned field of `size` bytes (1 to 8), or 0 if it cannot be read. */
uint64_t python_walker_field(const struct python_walker *walker, uint64_t address, size_t size);
