/* What an instance or a module stores under a name. No property or class attribute is seen. */
#pragma once

#include "runtime/python/dicts.h"

/* From the instance's dict, the values that stand for one, or its __slots__. */
bool python_attribute_find(const struct python_objects *objects, uint64_t object,
                           struct python_key *name, struct python_entry *entry);

/* The same, as the value or 0. */
uint64_t python_attribute(const struct python_objects *objects, uint64_t object,
                          struct python_key *name);

/* sys.modules[name], or 0. */
uint64_t python_module(const struct python_objects *objects, uint64_t interpreter,
                       struct python_key *name);
