/*
 * Opening files with a process's rights instead of ours. We are often root, and a job that names a
 * file must not get from us what it could not read itself.
 */
#pragma once

#include "target/permission/credentials.h"
#include "target/process.h"

/* All zeroes may be deinitialised. */
struct file_rights {
    uid_t user;
    gid_t group;
    VECTOR(gid_t) groups;
    uint64_t capabilities; /* Those that let it read past a file's mode. */
};

/* Fails if the process has ended, or has called exec since process_open_memory. */
bool file_rights_read(struct file_rights *rights, struct process *process);
void file_rights_deinit(struct file_rights *rights);

/*
 * Gives the calling thread these rights and no others, until its next call. Use a thread that does
 * nothing else. After a failure it must open nothing.
 */
MUST_CHECK bool file_rights_assume(const struct file_rights *rights);
