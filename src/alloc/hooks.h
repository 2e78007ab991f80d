/* The functions whose place we take: by their names when preloaded, else by patching. */
#pragma once

#include "alloc/images.h"

struct hook {
    const char *name; /* NULL ends a list. */
    void *function;
    void **real;
};

#define HOOK(name)                                                                                 \
    {                                                                                              \
#name, hook_##name, (void **)&real_##name                                                  \
    }

#pragma GCC visibility push(hidden)

extern const struct hook heap_hooks[], exec_hooks[];

/* C++'s operators. libstdc++'s call malloc, so these are only for an allocator that has its own. */
extern const struct hook new_hooks[];

/*
 * Finds the real functions. A preloaded library may be called before its constructor, so a hook
 * calls this if it must. It fails if this thread is at it already.
 */
bool hooks_resolve(void);

/* Whether the library was preloaded, after hooks_resolve. */
extern bool hooks_are_interposed;
extern const char *hooks_library_path;

/* Whether an address is in the library that has malloc, if that is not the C library. */
bool hooks_in_other_allocator(const void *address);

/* glibc's, or empty. */
extern struct image hooks_loader;

/* Takes from the environment what a parent has put back there for us. */
void exec_hide_variables(void);

/* Remembers the file at hooks_library_path, so that new programs are given no other. */
void exec_note_library(void);

/* Points the calls of every library at the hooks that need it, now and after each dlopen. */
void patch_apply(void);
void patch_revert(void);

#pragma GCC visibility pop
