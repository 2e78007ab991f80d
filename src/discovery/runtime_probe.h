/* Whether a process runs Python or Java, and which version. */
#pragma once

#include "base/map.h"
#include "target/process.h"

enum runtime_kind {
    RUNTIME_NONE,
    RUNTIME_PYTHON,
    RUNTIME_JAVA,
};

/* All zeroes is no runtime. */
struct runtime_probe {
    enum runtime_kind kind;
    char *name;            /* "python 3.12.3", or as much of that as could be learned. */
    struct error *problem; /* Why it cannot be read, or NULL. */
    bool is_starting;      /* Its Python is loaded, and has not begun to run. */
};

/*
 * Returns whether it has one. Its memory is read only if it is `named`, or its files look like a
 * runtime's. `plain_executables` remembers between calls which files have no Python in them.
 */
bool runtime_probe(struct runtime_probe *probe, struct process *process, bool named,
                   struct map *plain_executables);
void runtime_probe_deinit(struct runtime_probe *probe);

/* Whether a file's name is one that Python goes by: python, python3.13t, libpython3.12.so.1.0. */
bool runtime_is_python_name(const char *path);
