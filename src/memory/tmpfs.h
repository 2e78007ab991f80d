/* Files that live in memory: which of them a process is writing, and the largest that there are. */
#pragma once

#include "base/map.h"
#include "target/process.h"

struct tmpfs_file {
    char *path;
    char *folder; /* The mount point; NULL for a file with no name. */
    uint64_t device, inode;
    int64_t bytes;
    uint64_t seen; /* When it was last seen. */
};

/* The largest few, the largest first. All zeroes is an empty one. */
struct tmpfs_files {
    VECTOR(struct tmpfs_file) all;
};

void tmpfs_files_deinit(struct tmpfs_files *files);

/* Copies the strings. Returns by how much the file has grown. */
int64_t tmpfs_files_note(struct tmpfs_files *files, struct tmpfs_file file);

/* Forgets the files that were last seen before `time`: those with no name, or those in `folder`. */
void tmpfs_files_forget(struct tmpfs_files *files, const char *folder, uint64_t time);

struct tmpfs_mount {
    uint64_t device;
    char *point;
    bool is_written; /* The job has been seen to. */
};

/* All zeroes is an empty one. */
struct tmpfs_mounts {
    VECTOR(struct tmpfs_mount) all;
    struct map other_devices;
};

void tmpfs_mounts_deinit(struct tmpfs_mounts *mounts);

/* Adds those that the process has, but for the system's own. */
void tmpfs_mounts_learn(struct tmpfs_mounts *mounts, const struct process *process);

struct tmpfs_writing {
    bool may_write; /* It has such a file open for writing, or we cannot tell. */
    int64_t grown;  /* Of those files, since they were last seen. */
};

struct tmpfs_writing tmpfs_look_at_writer(const struct process *process,
                                          struct tmpfs_mounts *mounts, struct tmpfs_files *files,
                                          uint64_t now);

/*
 * Notes the files in a mount that have changed since `unix_time`. `root` is the process's. It can
 * take a tenth of a second, and returns false if it has not seen them all.
 */
bool tmpfs_search(int root, const struct tmpfs_mount *mount, uint64_t unix_time,
                  struct tmpfs_files *files, uint64_t now);
