/* The writing end of this program's ring. Whoever writes holds the tracker's lock. */
#pragma once

#include "alloc/library.h"

struct ring {
    struct alloc_header *header; /* NULL while there is none. */
    uint64_t *words;
    uint64_t mask;
    uint64_t written;
    uint64_t limit;    /* There is room up to here, without asking again. */
    bool is_abandoned; /* The recorder has gone. */
};

#pragma GCC visibility push(hidden)

extern struct ring ring;
extern struct alloc_settings ring_settings;

/* Reads the settings of the recorder that has this folder. Returns 0 or an errno. */
int ring_choose_folder(const char *folder);
const char *ring_folder(void);

/* Needs no lock, and changes nothing, so the child of a vfork may ask. */
bool ring_has_recorder(void);

/* Returns 0 or an errno. */
int ring_open(void);
void ring_close(void);

/* For the child of a fork, which has not inherited the mapping. It may be amid a record. */
void ring_disown(bool is_writing);

bool ring_find_room(size_t words, bool is_release);

/*
 * Call before each record. If the recorder is behind, it waits a bounded time in exact mode, and
 * fails at once otherwise. The last room is kept for releases, since a lost one looks like a leak.
 */
INLINE bool ring_reserve(size_t words, bool is_release)
{
    return LIKELY(ring.written + words <= ring.limit) || ring_find_room(words, is_release);
}

INLINE void ring_put(uint64_t word)
{
    ring.words[ring.written++ & ring.mask] = word;
}

INLINE void ring_begin(enum alloc_kind kind, uint64_t operand)
{
    ring_put(operand << ALLOC_KIND_BITS | kind);
}

/* Pads them to a word. */
void ring_put_bytes(const void *bytes, size_t length);

INLINE void ring_publish(void)
{
    atomic_store_explicit(&ring.header->written, ring.written, memory_order_release);
}

#pragma GCC visibility pop
