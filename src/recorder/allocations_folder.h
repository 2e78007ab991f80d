/* The files through which a job reaches us: the library, and a folder for its rings. */
#pragma once

#include "alloc/format.h"
#include "base/error.h"

/* All zeroes is one that was not made. */
struct alloc_folder {
    struct alloc_settings settings;
    char *path;
    char *library;    /* It stays when we end: the job's orphans may still be told to load it. */
    int home, rings;  /* With `path`: its parent and itself, which a cleaner may take away. */
    int library_home; /* With `library`. It is locked, which keeps systemd's cleaner out. */
    int lock;         /* A descriptor, or 0. */
};

/*
 * Makes both. The caller has set what the user chooses of `settings`. `last_resort` is a
 * folder to use where no temporary one will do.
 */
MUST_CHECK bool alloc_folder_create(struct alloc_folder *folder, const char *last_resort,
                                    struct error *error);

/* Tells the job that this process will read its rings. Call it after the last fork. */
void alloc_folder_claim(struct alloc_folder *folder);

/* Sets our environment, so that the programs that we start load the library. */
void alloc_folder_export(const struct alloc_folder *folder);

/* Removes the folder, and the job stops recording. */
void alloc_folder_deinit(struct alloc_folder *folder);
