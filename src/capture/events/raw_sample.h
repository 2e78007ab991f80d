/* Writes the order for a raw copy, and turns the copy into what the other engines yield. */
#pragma once

#include "capture/events/event_engine.h"
#include "runtime/native/native_stack.h"
#include "runtime/python/codes.h"
#include "runtime/python/runtime.h"
#include "runtime/python/walker.h"

/* Sets the part that asks for Python frames. Fails if the thread has too many states. */
bool raw_order_python(struct raw_order *order, const struct python_runtime *runtime,
                      const struct python_thread_state *states, size_t count);

/* All zeroes is a valid start. It refers to itself, and to the copy that it read last. */
struct raw_sample {
    struct native_copy native;
    VECTOR(uint64_t) kernel; /* Leaf first. */
    struct python_stack python;
    struct memory memory; /* Just what was copied. */

    VECTOR(struct raw_view) views;
    size_t recent;
};

void raw_sample_deinit(struct raw_sample *sample);

/* Sets all but `python`, which it empties. */
void raw_sample_read(struct raw_sample *sample, const struct raw_copy *copy);

/* With the states of the order, and whether the copy has RAW_TOO_DEEP. Each frame gets the identity
 * of its code. */
enum python_walk_result raw_sample_walk(struct raw_sample *sample,
                                        const struct python_runtime *runtime,
                                        const struct python_thread_state *states, size_t count,
                                        bool is_too_deep);

/* After a walk: lets `codes` learn all code whose texts are in the copy. See python_codes_adopt. */
bool raw_sample_teach(struct raw_sample *sample, const struct python_layout *layout,
                      struct python_codes *codes);
