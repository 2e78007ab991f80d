#include "target/cgroup_files.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/mounts.h"
#include "target/root_files.h"

void cgroup_files_deinit(struct cgroup_files *files)
{
    free(files->folder);
    files->folder = NULL;
}

bool cgroup_files_load(const struct cgroup_files *files, const char *name, size_t limit,
                       struct buffer *contents)
{
    SCOPED_FREE char *path = heap_format("%s/%s", files->folder, name);
    return files->process ? root_load_file(files->process, path, limit, contents)
                          : file_load(AT_FDCWD, path, limit, contents);
}

/* Lines are ID:CONTROLLERS:PATH. Memory is in v2, which lists none, unless a v1 line has it. */
static const char *memory_path(char *text, int *version)
{
    const char *unified = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            unified = line;
        for (const char *name; line && (name = strsep(&controllers, ","));) {
            *version = 1;
            if (strcmp(name, "memory") == 0)
                return line;
        }
    }
    *version = 2;
    return unified;
}

/* The kernel gives both as seen from our cgroup namespace, so either may begin with "/..". */
static const char *below_root(const char *path, const char *root)
{
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    path += length;
    if (text_starts_with(path, "/../") || strcmp(path, "/..") == 0)
        return NULL;
    return strcmp(path, "/") == 0 ? "" : path;
}

/* On v2, a cgroup without the controller is counted in the nearest above it that has it. */
static enum cgroup_search try_mount(struct cgroup_files *files, const char *point, const char *rest)
{
    cgroup_files_deinit(files);
    files->folder = heap_format("%s%s", point, rest);
    SCOPED(buffer_deinit) struct buffer text = {0};
    errno = 0;
    if (!cgroup_files_load(files, "cgroup.procs", 1, &text))
        return errno == EACCES ? CGROUP_CLOSED : CGROUP_NOT_MOUNTED;
    const char *usage = files->version == 1 ? "memory.usage_in_bytes" : "memory.current";
    while (!cgroup_files_load(files, usage, 32, &text)) {
        char *slash = strrchr(files->folder + strlen(point), '/');
        if (errno == EACCES || !slash)
            return errno == EACCES ? CGROUP_CLOSED : CGROUP_NO_CONTROLLER;
        *slash = '\0';
    }
    return CGROUP_FOUND;
}

static enum cgroup_search search_mounts(struct cgroup_files *files, char *text, const char *path)
{
    enum cgroup_search nearest = CGROUP_NOT_MOUNTED;
    for (struct mount mount; mounts_next(&text, &mount);) {
        bool fits = files->version == 1
                        ? strcmp(mount.type, "cgroup") == 0 && mount_option(&mount, "memory")
                        : strcmp(mount.type, "cgroup2") == 0;
        const char *rest = fits ? below_root(path, mount.root) : NULL;
        enum cgroup_search found = rest ? try_mount(files, mount.point, rest) : nearest;
        if (found == CGROUP_FOUND)
            return found;
        if (fits && !rest && text_ends_with(mount.root, "/.."))
            found = CGROUP_UNNAMED;
        nearest = MAX(nearest, found);
    }
    return nearest;
}

enum cgroup_search cgroup_files_find(struct cgroup_files *files, const struct process *process)
{
    *files = (struct cgroup_files){0};
    SCOPED(buffer_deinit) struct buffer groups = {0};
    SCOPED(buffer_deinit) struct buffer mounts = {0};
    process_load(process, "cgroup", MIB, &groups);
    const char *path = memory_path(groups.data, &files->version);
    if (!path)
        return CGROUP_NO_CONTROLLER;

    file_load(AT_FDCWD, "/proc/self/mountinfo", 16 * MIB, &mounts);
    enum cgroup_search ours = search_mounts(files, mounts.data, path);
    if (ours == CGROUP_FOUND || ours == CGROUP_NO_CONTROLLER)
        return ours;
    files->process = process;
    process_load(process, "mountinfo", 16 * MIB, &mounts);
    enum cgroup_search theirs = search_mounts(files, mounts.data, path);
    return theirs == CGROUP_FOUND ? theirs : MAX(ours, theirs);
}
