/*
 * Copies a thread that stands still: its Python frames, what names them, and its C stack. It
 * follows pointers and decodes nothing. The same source is built into the BPF program, where it
 * runs in the interrupt, and into the executable, for the `perf` engine.
 */
#pragma once

#include <stdbool.h>

#include "capture/events/raw_format.h"

#ifdef __BPF__
#define RAW_ENTRY static inline __attribute__((always_inline))
#else
#define RAW_ENTRY
#endif

struct raw_copier {
    struct raw_order order;
    struct raw_room room;
#ifndef __BPF__
    uint64_t *seen; /* RAW_SEEN_SLOTS of them, kept from copy to copy. */
    void *context;
    bool (*read)(void *context, void *destination, uint64_t length, uint64_t address);
    bool (*emit)(void *context, const void *piece, uint64_t length);
#endif
};

/* The caller sets the order and the room's `piece`. */
RAW_ENTRY int raw_begin(struct raw_copier *copier);
RAW_ENTRY int raw_copy_python(struct raw_copier *copier);
RAW_ENTRY int raw_copy_stack(struct raw_copier *copier, uint64_t stack_pointer);

/* Afterwards the room's `has_failed` says whether a piece was turned away. */
RAW_ENTRY int raw_finish(struct raw_copier *copier);

#ifndef __BPF__
/* Adds bytes of our own. */
void raw_add(struct raw_copier *copier, enum raw_chunk_kind kind, uint64_t address,
             const void *bytes, uint64_t length);
#endif
