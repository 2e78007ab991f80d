#include "target/root_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

/* openat2 would do this, but only from Linux 5.6, and where no seccomp filter is older than it. */

enum {
    LINK_LIMIT = 40,
    DEPTH_LIMIT = 128
};

/* The root, and each step below it. Going up pops a step, so ".." is never opened. */
struct descent {
    int steps[DEPTH_LIMIT];
    size_t depth;
};

static void rise_to(struct descent *descent, size_t depth)
{
    while (descent->depth > depth)
        close(descent->steps[--descent->depth]);
}

static void descent_deinit(struct descent *descent)
{
    rise_to(descent, 0);
}

/* The kernel gives both links as seen from our own root. */
char *root_absolute(const struct process *process, const char *path)
{
    if (path[0] == '/')
        return heap_copy_string(path);
    SCOPED_FREE char *root = process_link(process, "root");
    SCOPED_FREE char *folder = process_link(process, "cwd");
    return heap_format("%s/%s", folder + (text_starts_with(folder, root) ? strlen(root) : 0), path);
}

/* Closes `root`, which may be -1. Returns a descriptor opened with O_PATH, or -1. */
static int descend(int root, const char *path)
{
    SCOPED(descent_deinit) struct descent descent = {{root}};
    if (descent.steps[0] < 0)
        return -1;
    descent.depth = 1;
    SCOPED_FREE char *whole = heap_copy_string(path);
    size_t links = 0;
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            rise_to(&descent, MAX(descent.depth - 1, 1));
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        int step = descent.depth < DEPTH_LIMIT ? openat(descent.steps[descent.depth - 1], name,
                                                        O_PATH | O_NOFOLLOW | O_CLOEXEC)
                                               : -1;
        if (step < 0)
            return -1;
        char target[PATH_MAX];
        ssize_t length = readlinkat(step, "", target, sizeof target);
        if (length <= 0) {
            descent.steps[descent.depth++] = step;
            continue;
        }
        close(step);
        if (++links > LINK_LIMIT)
            return -1;
        if (target[0] == '/')
            rise_to(&descent, 1);
        rest = heap_format("%.*s/%s", (int)length, target, rest ? rest : "");
        free(whole);
        whole = rest;
    }
    return descent.steps[--descent.depth];
}

static int find(const struct process *process, const char *path)
{
    SCOPED_FREE char *whole = root_absolute(process, path);
    return descend(process_open(process, "root", O_PATH), whole);
}

bool root_has_file(const struct process *process, const char *path)
{
    SCOPED_CLOSE int file = find(process, path);
    return file >= 0;
}

bool root_load_file(const struct process *process, const char *path, size_t limit,
                    struct buffer *contents)
{
    SCOPED_CLOSE int file = find(process, path);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    SCOPED_FREE char *again = heap_format("/proc/self/fd/%d", file);
    return file_load(AT_FDCWD, again, limit, contents);
}

int root_open_file(const struct process *process, const char *path)
{
    return file_reopen_regular(find(process, path));
}

int root_locate_below(int root, const char *path)
{
    return descend(fcntl(root, F_DUPFD_CLOEXEC, 0), path);
}

int root_open_below(int root, const char *path)
{
    return file_reopen_regular(root_locate_below(root, path));
}
