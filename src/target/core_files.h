/*
 * The executable and libraries that a core refers to. A core leaves out their code and constants,
 * so those are read from the files, if the files here are the ones that the process had.
 */
#pragma once

#include <time.h>

#include "target/mappings.h"
#include "target/memory.h"

/* Set the first three fields, and leave the rest zero. */
struct core_files {
    const mapping_list *mappings;
    const struct memory *stored;
    time_t core_time;

    VECTOR(int) descriptors; /* By mapping, plus 1; 0 if not yet tried, -1 if of no use. */
};

void core_files_deinit(struct core_files *files);

/* Reads up to the end of the mapping that holds `address`, and returns how much it read. */
size_t core_files_read(struct core_files *files, uint64_t address, void *destination,
                       size_t length);
