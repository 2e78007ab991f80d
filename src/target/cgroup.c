#include "target/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"

/* A line is "NUMBER:CONTROLLERS:PATH". */
void cgroup_paths_read(struct cgroup_paths *paths, int directory)
{
    paths->all.count = 0;
    if (!file_load(directory, "cgroup", 256 * KIB, &paths->text))
        return;
    for (char *rest = paths->text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *path = strstr(line, ":/");
        if (path)
            VECTOR_PUSH(&paths->all, path + 1);
    }
}

void cgroup_paths_deinit(struct cgroup_paths *paths)
{
    VECTOR_DEINIT(&paths->all);
    buffer_deinit(&paths->text);
}

/* `slash` is in a path. */
static bool steps_follow(const char *slash, const char *steps, size_t length)
{
    return strncmp(slash + 1, steps, length) == 0 && strchr("/", slash[1 + length]);
}

bool cgroup_paths_within(const struct cgroup_paths *paths, const char *group)
{
    group += strspn(group, "/");
    size_t length = strlen(group);
    while (length && group[length - 1] == '/')
        length--;
    VECTOR_EACH (path, &paths->all)
        if (length ? steps_follow(*path, group, length) : !steps_follow(*path, "..", 2))
            return true;
    return false;
}

bool cgroup_paths_pass(const struct cgroup_paths *paths, const char *name)
{
    VECTOR_EACH (path, &paths->all)
        for (const char *slash = *path; slash; slash = strchr(slash + 1, '/'))
            if (steps_follow(slash, name, strlen(name)))
                return true;
    return false;
}

const char *cgroup_paths_longest(const struct cgroup_paths *paths)
{
    const char *longest = "/";
    VECTOR_EACH (path, &paths->all)
        if (strlen(*path) > strlen(longest))
            longest = *path;
    return longest;
}

bool cgroup_list_pids(const char *folder, pid_list *pids)
{
    struct statfs system;
    if (statfs(folder, &system) != 0 ||
        (system.f_type != CGROUP_SUPER_MAGIC && system.f_type != CGROUP2_SUPER_MAGIC))
        return false;
    VECTOR(char *) waiting = {0};
    VECTOR_PUSH(&waiting, heap_copy_string(folder));
    while (waiting.count) {
        SCOPED_FREE char *path = waiting.items[--waiting.count];
        DIR *listing = opendir(path);
        if (!listing)
            continue;
        proc_read_pids(dirfd(listing), "cgroup.procs", pids);
        for (const struct dirent *entry; (entry = readdir(listing));)
            if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                strcmp(entry->d_name, "..") != 0)
                VECTOR_PUSH(&waiting, heap_format("%s/%s", path, entry->d_name));
        closedir(listing);
    }
    VECTOR_DEINIT(&waiting);
    return true;
}

bool cgroup_list_members(const char *folder, struct map *members)
{
    pid_list pids = {0};
    bool is_listed = cgroup_list_pids(folder, &pids);
    VECTOR_EACH (pid, &pids)
        map_set(members, (uint64_t)*pid, 1);
    VECTOR_DEINIT(&pids);
    return is_listed;
}
