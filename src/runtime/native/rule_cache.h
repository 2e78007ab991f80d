/*
 * The unwind rules that have been needed so far, from tables or else from the code. Processes that
 * have the same library share its rules, which outlast them.
 */
#pragma once

#include "runtime/native/address_space.h"
#include "runtime/native/unwinder.h"

struct rule_cache;

struct rule_cache *rule_cache_create(void);
void rule_cache_destroy(struct rule_cache *cache);

/* Gives rules for this address space until the next call of this or of rule_cache_function. */
struct rule_source rule_cache_open(struct rule_cache *cache, struct address_space *space);

/*
 * Call after unwinding. Fails if a module that was used has been replaced, so that the frames may
 * be wrong. `moment` is as for address_space_check.
 */
bool rule_cache_close(struct rule_cache *cache, uint64_t moment);

/* Where the unwind table has the function around `address` begin, or 0. */
uint64_t rule_cache_function(struct rule_cache *cache, struct address_space *space,
                             uint64_t address);
