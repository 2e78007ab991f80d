#include "target/container.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
    ID_LENGTH = 64,
    NAME_LIMIT = 256
};

/* The last, which is the innermost: docker/ID, cri-containerd-ID.scope, libpod-ID.scope/container.
 */
static char *find_id(const char *path)
{
    const char *found = NULL;
    for (const char *at = path; *at; at += MAX(strspn(at, HEX_DIGITS), 1))
        if (strspn(at, HEX_DIGITS) == ID_LENGTH && !strstr(path, "-conmon-"))
            found = at;
    return found ? heap_format("%.*s", ID_LENGTH, found) : NULL;
}

/*
 * A runtime mounts a few files into each container, from folders that are named after it: Docker's
 * containers/ID/hostname, and the kubelet's pods/UID/containers/NAME/HASH as the termination log.
 */
static void search_mounts(const struct process *process, bool in_pod, struct container *container)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    process_load(process, "mountinfo", MIB, &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        char *source = strchr(line, '/');
        char *destination = source ? strchr(source, ' ') : NULL;
        if (!destination)
            continue;
        *destination++ = '\0';
        const char *folder = strstr(source, "containers/");
        if (!folder)
            continue;
        const char *name = strchr(folder, '/') + 1;
        if (in_pod && !container->name && strstr(source, "/pods/"))
            container->name = heap_format("%.*s", (int)MIN(strcspn(name, "/"), NAME_LIMIT), name);
        /* In a pod, that file is the sandbox's. */
        if (!in_pod && !container->id && text_starts_with(destination, "/etc/hostname "))
            container->id = find_id(folder);
    }
}

/* What a bare runc makes has no id but its cgroup's name. */
static bool stands_apart(const struct process *process, const char *group)
{
    SCOPED_CLOSE int root = process_open(process, "root", O_PATH);
    struct stat theirs;
    struct stat ours;
    if (root < 0 || fstat(root, &theirs) != 0 || stat("/", &ours) != 0 ||
        (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino))
        return false;
    SCOPED_CLOSE int self = open("/proc/self", O_PATH | O_CLOEXEC);
    SCOPED(cgroup_paths_deinit) struct cgroup_paths own = {0};
    cgroup_paths_read(&own, self);
    return strcmp(cgroup_paths_longest(&own), group) != 0;
}

struct container container_of(const struct process *process, const struct cgroup_paths *groups,
                              bool in_pod)
{
    const char *group = cgroup_paths_longest(groups);
    struct container container = {find_id(group)};
    /* From inside its cgroup namespace, the path tells nothing. */
    if (in_pod || strcmp(group, "/") == 0)
        search_mounts(process, in_pod, &container);
    const char *name = text_base_name(group);
    if (!container.id && *name && strcmp(name, "..") != 0 && stands_apart(process, group))
        container.id = heap_format("%.*s", NAME_LIMIT, name);
    return container;
}
