#include "target/cgroup_files.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/mounts.h"
#include "target/root_files.h"

static const struct {
    const char *name;
    const char *signs[2]; /* For each version, a file that shows that a cgroup has it. */
} controllers[] = {
    [CONTROLLER_MEMORY] = {"memory", {"memory.usage_in_bytes", "memory.current"}},
    [CONTROLLER_CPU] = {"cpu", {"cpu.cfs_quota_us", "cpu.max"}},
};

void cgroup_files_deinit(struct cgroup_files *files)
{
    free(files->folder);
    free(files->path);
    files->folder = files->path = NULL;
}

bool cgroup_files_ascend(struct cgroup_files *files)
{
    char *slash = strrchr(files->folder + files->mount_length, '/');
    if (!slash)
        return false;
    *slash = '\0';
    slash = strrchr(files->path, '/');
    if (slash)
        slash[slash == files->path ? 1 : 0] = '\0';
    return true;
}

bool cgroup_files_load(const struct cgroup_files *files, const char *name, size_t limit,
                       struct buffer *contents)
{
    SCOPED_FREE char *path = heap_format("%s/%s", files->folder, name);
    return files->process ? root_load_file(files->process, path, limit, contents)
                          : file_load(AT_FDCWD, path, limit, contents);
}

int cgroup_files_open(const struct cgroup_files *files, const char *name)
{
    SCOPED_FREE char *path = heap_format("%s/%s", files->folder, name);
    return files->process ? root_open_file(files->process, path) : open(path, O_RDONLY | O_CLOEXEC);
}

/* Lines are ID:CONTROLLERS:PATH. One is in v2, which lists none, unless a v1 line has it. */
static const char *controller_path(char *text, const char *wanted, int *version)
{
    const char *unified = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        char *names = strsep(&line, ":");
        if (line && !*names)
            unified = line;
        for (const char *name; line && (name = strsep(&names, ","));) {
            *version = 1;
            if (strcmp(name, wanted) == 0)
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
static enum cgroup_search try_mount(struct cgroup_files *files, const char *point, const char *rest,
                                    const char *path)
{
    cgroup_files_deinit(files);
    files->folder = heap_format("%s%s", point, rest);
    files->mount_length = strlen(point);
    files->path = heap_copy_string(path);
    SCOPED(buffer_deinit) struct buffer text = {0};
    errno = 0;
    if (!cgroup_files_load(files, "cgroup.procs", 1, &text))
        return errno == EACCES ? CGROUP_CLOSED : CGROUP_NOT_MOUNTED;
    const char *sign = controllers[files->controller].signs[files->version - 1];
    while (!cgroup_files_load(files, sign, 32, &text))
        if (errno == EACCES || !cgroup_files_ascend(files))
            return errno == EACCES ? CGROUP_CLOSED : CGROUP_NO_CONTROLLER;
    return CGROUP_FOUND;
}

static enum cgroup_search search_mounts(struct cgroup_files *files, char *text, const char *path)
{
    const char *name = controllers[files->controller].name;
    enum cgroup_search nearest = CGROUP_NOT_MOUNTED;
    for (struct mount mount; mounts_next(&text, &mount);) {
        bool fits = files->version == 1
                        ? strcmp(mount.type, "cgroup") == 0 && mount_option(&mount, name)
                        : strcmp(mount.type, "cgroup2") == 0;
        const char *rest = fits ? below_root(path, mount.root) : NULL;
        enum cgroup_search found = rest ? try_mount(files, mount.point, rest, path) : nearest;
        if (found == CGROUP_FOUND)
            return found;
        if (fits && !rest && text_ends_with(mount.root, "/.."))
            found = CGROUP_UNNAMED;
        nearest = MAX(nearest, found);
    }
    return nearest;
}

enum cgroup_search cgroup_files_find(struct cgroup_files *files, const struct process *process,
                                     enum cgroup_controller controller)
{
    *files = (struct cgroup_files){controller};
    SCOPED(buffer_deinit) struct buffer groups = {0};
    SCOPED(buffer_deinit) struct buffer mounts = {0};
    process_load(process, "cgroup", MIB, &groups);
    const char *path = controller_path(groups.data, controllers[controller].name, &files->version);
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
