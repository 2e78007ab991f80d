/* The names that the threading module gives to threads. */
#pragma once

#include "base/buffer.h"
#include "runtime/python/runtime.h"

/* What makes the next lookup in the same process quick. All zeroes is an empty one. */
struct python_thread_names {
    struct python_name_cache *cache;
};

void python_thread_names_deinit(struct python_thread_names *names);

/*
 * Replaces `name` with sys.modules['threading']._active[ident]._name, as UTF-8. Fails, and leaves
 * `name` empty, for a thread that the module does not know or whose name is changing just now.
 */
bool python_thread_name(struct python_thread_names *names, const struct python_runtime *runtime,
                        uint64_t interpreter, uint64_t ident, struct buffer *name);
