/*
 * Finds the unwind rule for an address in an image's .eh_frame, through the index in .eh_frame_hdr.
 *
 * Both are read from the process's memory, a few entries at a time. So the file may be deleted or
 * out of reach, the vDSO is like any library, and the size of a library costs us nothing.
 */
#pragma once

#include "base/buffer.h"
#include "runtime/native/unwind_rule.h"
#include "target/memory.h"

/* `index` is the address of .eh_frame_hdr. `scratch` is room to work in. */
bool eh_frame_find_rule(const struct memory *memory, uint64_t index, uint64_t address,
                        struct buffer *scratch, struct unwind_rule *rule);
