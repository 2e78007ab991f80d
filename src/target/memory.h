/* Another address space, live or in a core file. Whatever comes out of it is untrusted. */
#pragma once

#include "base/common.h"

enum {
    MEMORY_PAGE = 4096 /* Mappings begin and end on multiples of this, whatever the page size. */
};

struct memory_range {
    uint64_t address;
    size_t length;
    void *destination;
    size_t copied; /* Out: how many bytes, from the start, could be read. */
};

struct memory {
    void *context;
    /*
     * Copies the ranges in order, as close together in time as it can. An unreadable range does
     * not stop the others. Returns 0, or the errno that makes the whole address space unreadable.
     */
    int (*gather)(void *context, struct memory_range *ranges, size_t count);
};

int memory_gather(const struct memory *memory, struct memory_range *ranges, size_t count);

/* Reads up to the first unreadable byte, and returns how many it read. */
size_t memory_read_some(const struct memory *memory, uint64_t address, void *destination,
                        size_t length);

/* All or failure. */
bool memory_read(const struct memory *memory, uint64_t address, void *destination, size_t length);

/* The unsigned field of `size` bytes (1 to 8), or 0 if it cannot be read. */
uint64_t memory_field(const struct memory *memory, uint64_t address, size_t size);
uint64_t memory_pointer(const struct memory *memory, uint64_t address);

/* A C string, cut to fit `size` bytes with its terminator. Empty if it cannot be read. */
void memory_string(const struct memory *memory, uint64_t address, char *text, size_t size);
