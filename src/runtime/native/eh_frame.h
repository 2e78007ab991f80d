/*
 * Finds the unwind rule for an address in an image's .eh_frame, through the index in .eh_frame_hdr.
 *
 * Both are read from the process's memory, a few entries at a time. So the file may be deleted or
 * out of reach, the vDSO is like any library, and the size of a library costs us nothing.
 */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "runtime/native/unwind_rule.h"
#include "target/memory.h"

struct eh_frame_entry {
    uint64_t function, address;
};

/* All zeroes is an image with no table. */
struct eh_frame {
    uint64_t index; /* The address of .eh_frame_hdr; or 0, and then we may have made our own. */
    VECTOR(struct eh_frame_entry) entries;
};

/* For an image that was linked without an index, as static ones are. It reads the whole section. */
void eh_frame_make_index(struct eh_frame *table, const struct memory *memory, uint64_t start,
                         uint64_t length);
void eh_frame_deinit(struct eh_frame *table);

/* `scratch` is room to work in. */
bool eh_frame_find_rule(const struct memory *memory, const struct eh_frame *table, uint64_t address,
                        struct buffer *scratch, struct unwind_rule *rule,
                        struct function_extent *function);
