/* The readings that are too slow for the recorder's thread. They are taken on one of their own. */
#pragma once

#include "memory/tmpfs.h"
#include "runtime/native/errand.h"

struct surveyed_process {
    pid_t pid;
    int directory;
    int64_t heap_before, faults_before; /* The holder's, at the start. */
    bool is_read;
    int64_t proportional, unshared;
};

/* Fill in the members before `files`, and start it. It owns the descriptors. */
struct survey {
    VECTOR(struct surveyed_process) processes;
    struct tmpfs_mounts mounts; /* To be searched. Afterwards, `is_written` if that was in full. */
    int root;
    uint64_t job_start;

    struct tmpfs_files files;
    uint64_t began, took; /* The latter is CPU time. */
    struct errand errand;
};

struct survey *survey_create(void);

/* Without a thread, it is done at once. */
void survey_start(struct survey *survey, uint64_t now);

/* Whether it is done by then. The deadline may be 0. */
bool survey_finish(struct survey *survey, uint64_t deadline);

/* Destroys it, or leaves it to our exit if it is stuck in the kernel. Takes NULL. */
void survey_abandon(struct survey *survey);
