/* From a linker's name for a function to its author's. */
#pragma once

#include "base/buffer.h"

/* Replaces `name`. Versions, compilers' suffixes, C++'s parameters and Rust's hashes are dropped.
 */
void demangle(const char *symbol, struct buffer *name);
