/* Short texts for values, spelled as py-spy spells them. No code of the process is run. */
#pragma once

#include "runtime/python/objects.h"

#define PYTHON_VALUE_UNKNOWN "?"

/*
 * Appends about `limit` characters at most, with "..." for what is left out. Numbers, strings,
 * lists, tuples and dicts show their contents, and anything else is "<TYPE at ADDRESS>".
 */
void python_value_describe(const struct python_objects *objects, uint64_t object, size_t limit,
                           struct buffer *out);
