/* Unwinds the copies that the engines take, and names the frames. */
#pragma once

#include "profile/tables.h"
#include "runtime/native/address_space.h"
#include "runtime/native/unwinder.h"

/* A thread's registers, and its stack from the stack pointer up, of one moment. */
struct native_copy {
    bool is_taken;
    struct registers registers;
    struct buffer stack;
    uint64_t stack_address;
    uint64_t time; /* 0 if that is now. */
};

struct native_stack {
    const struct native_frame *frames; /* Leaf first. */
    size_t count;
    bool is_whole; /* It reaches the root. */
};

/* The caches, which all processes share so that they do not grow with them. For one thread. */
struct native_context;

/* `tables` must outlive it, and it the address spaces. */
struct native_context *native_context_create(struct tables *tables);
void native_context_destroy(struct native_context *context);

/*
 * From now on, naming waits this long at most for what is slow to read. Meanwhile it gives a
 * stopgap: a name without its line and inlined calls, or an offset.
 */
void native_context_limit_patience(struct native_context *context, uint64_t nanoseconds);

/* As symbol_store_skip_dwarf. */
void native_context_skip_dwarf(struct native_context *context);

/* Whether it has given a stopgap since the last call. A thread that will not change should then be
 * named again. */
bool native_context_gave_stopgap(struct native_context *context);

/* Call when the tables have been emptied. */
void native_context_forget_names(struct native_context *context);

/* The frames are valid until the next call. There are none unless the copy was taken. */
struct native_stack native_unwind(struct native_context *context, struct address_space *space,
                                  const struct native_copy *copy);

/* For a walker that unwinds parts of a copy itself. What it has found is void if the end fails. */
struct unwinder native_begin_unwinding(struct native_context *context, struct address_space *space,
                                       const struct native_copy *copy);
bool native_end_unwinding(struct native_context *context, const struct native_copy *copy);

/* The calls that are under way at one address. */
struct native_place {
    const frame_id
        *frames; /* The function, then what is inlined in it. Valid until the next call. */
    size_t count;
    bool has_symbol;
    const struct native_module *module; /* Or NULL. */
};

struct native_place native_name(struct native_context *context, struct address_space *space,
                                uint64_t address);
