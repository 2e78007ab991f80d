/* A process as an ELF core file holds it: from the kernel or from gdb, of x86-64 or arm64. */
#pragma once

#include "base/error.h"
#include "target/core_files.h"
#include "target/proc.h"

#define CORE_TRUNCATION_ADVICE "take another with `ulimit -c unlimited` and room on the disk"

/* It refers to itself, so it stays where it was initialised. */
struct core {
    struct memory memory; /* What the core lacks comes from the mapped files, where it can. */
    mapping_list mappings;
    pid_t pid;
    int signal;
    char command[256];      /* The start of the command line. */
    const char *executable; /* Or "". */
    pid_list tids;
    bool truncated;

    int descriptor;
    VECTOR(struct core_segment) segments; /* By address. */
    struct memory stored;                 /* The core's own bytes alone. */
    struct core_files files;
};

/* Deinitialise it even after a failure. */
MUST_CHECK bool core_init(struct core *core, const char *path, struct error *error);
void core_deinit(struct core *core);
