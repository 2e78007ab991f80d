/* The stubs through which a module calls other modules. They have no symbols of their own. */
#pragma once

#include "runtime/native/symbol_table.h"

/* The function that the stub at `address` jumps to, or NULL. */
const char *plt_target(const struct elf_file *file, const struct symbol_table *dynamic_symbols,
                       uint64_t address);
