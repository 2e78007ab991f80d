/* The files that a process has mapped, by address. All zeroes is an empty list. */
#pragma once

#include "base/vector.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* In the file. */
    char *path;      /* Owned. As the process sees it, without " (deleted)". */
};

typedef VECTOR(struct mapping) mapping_list;

void mappings_add(mapping_list *mappings, uint64_t start, uint64_t end, uint64_t offset,
                  const char *path);
void mappings_deinit(mapping_list *mappings);

/* Appends from the text of /proc/PID/maps, which it cuts up. */
void mappings_parse(char *text, mapping_list *mappings);
