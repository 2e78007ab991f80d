/* An executable or library in a process. */
#pragma once

#include "runtime/native/loaded_image.h"

enum {
    BUILD_ID_LIMIT = 32
};

struct native_module {
    char *path; /* As /proc/PID/maps has it, without " (deleted)"; or "[vdso]". */
    uint64_t device, inode;
    uint64_t base, first_end; /* Its first mapping, which begins with the ELF header. */
    struct loaded_image image;
    uint8_t build_id[BUILD_ID_LIMIT]; /* Read from memory. */
    size_t build_id_length;           /* 0 if it has none. */
};
