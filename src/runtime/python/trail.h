/*
 * The bytes that a walk relied on. Where one later copy finds them all the same, the walk saw a
 * state that did exist, and that still does.
 */
#pragma once

#include "base/vector.h"
#include "target/memory.h"

enum {
    TRAIL_STEP_LIMIT = 128 /* Bytes. */
};

struct trail_step {
    uint64_t address : 56, length : 8;
};

/* All zeroes is an empty one. */
struct trail {
    VECTOR(struct trail_step) steps;
    uint64_t hash;
};

void trail_deinit(struct trail *trail);
void trail_clear(struct trail *trail);

/* As memory_read and memory_field. What they read becomes part of the trail. */
bool trail_read(struct trail *trail, const struct memory *memory, uint64_t address,
                void *destination, size_t length);
uint64_t trail_field(struct trail *trail, const struct memory *memory, uint64_t address,
                     size_t size);

/* An empty trail does not hold. */
bool trail_holds(const struct trail *trail, const struct memory *memory);
