/*
 * An executable or library as it lies in a process's memory. Its file is never opened, so it may
 * have been deleted or replaced, or be in another mount namespace.
 */
#pragma once

#include "target/memory.h"

enum {
    IMAGE_SEGMENT_LIMIT = 4
};

struct loaded_image {
    const struct memory *memory;
    uint64_t bias; /* Added to the addresses in the file. */
    struct image_segment {
        uint64_t start, length;
    } writable[IMAGE_SEGMENT_LIMIT]; /* Data and bss. */
    size_t writable_count;
    struct image_segment notes[IMAGE_SEGMENT_LIMIT];
    size_t note_count;
    uint64_t unwind_index;                       /* .eh_frame_hdr, or 0. */
    uint64_t symbols, names, gnu_hash, old_hash; /* The dynamic symbol table, or 0. */
};

/* Fails unless a 64-bit ELF header is mapped at `base`. */
bool loaded_image_init(struct loaded_image *image, const struct memory *memory, uint64_t base);

/* The address of what the image exports as `name`, or 0. */
uint64_t loaded_image_symbol(const struct loaded_image *image, const char *name);
