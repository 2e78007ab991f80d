/* From a place in a code object's bytecode to its source line. */
#pragma once

#include "base/reader.h"

/*
 * `table` is the co_lnotab or co_linetable of Python 3.`minor`, and `offset` is in bytes. Gives 0
 * for an instruction that the compiler made up, which has no line, and for a malformed table.
 */
uint32_t python_line_at(int minor, struct reader table, uint32_t first_line, int64_t offset);
