#include "base/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    LINK_LIMIT = 40
};

struct walk {
    enum place_walk how;
    int links;
    struct error *error;
};

/* What has a name in a folder, seen through one descriptor so that it cannot be swapped. */
struct entry {
    struct stat status;
    bool is_in_proc;
    char target[PATH_MAX]; /* Of a link. */
};

static bool look_at(int folder, const char *name, struct entry *entry)
{
    SCOPED_CLOSE int located = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (located < 0 || fstat(located, &entry->status) != 0)
        return false;
    struct statfs system;
    entry->is_in_proc = fstatfs(located, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    ssize_t length = readlinkat(located, "", entry->target, sizeof entry->target - 1);
    entry->target[MAX(length, 0)] = '\0';
    return true;
}

/* In a user namespace, the system's files do not belong to 0. */
static bool is_user_or_system(uid_t owner)
{
    const char *through_sudo = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    struct stat root;
    return owner == 0 || owner == geteuid() ||
           (through_sudo && owner == strtoul(through_sudo, NULL, 10)) ||
           (stat("/", &root) == 0 && owner == root.st_uid);
}

/* Where others can write, they may have given a second name to something of ours. */
static bool is_meant(int folder, const struct stat *status)
{
    struct stat around;
    return is_user_or_system(status->st_uid) &&
           (status->st_nlink <= 1 || (fstatat(folder, ".", &around, 0) == 0 &&
                                      is_user_or_system(around.st_uid) && !(around.st_mode & 022)));
}

static int fail(const struct walk *walk, int number, const char *name)
{
    error_set_errno(walk->error, number, "cannot %s the folder %s",
                    walk->how == PLACE_CREATING ? "create" : "open", name);
    return -1;
}

static int walk_from(struct walk *walk, int start, const char *path);

/* LINK_LIMIT bounds the recursion. */
static int follow(struct walk *walk, int folder, const char *name, const struct entry *link)
{
    if (++walk->links > LINK_LIMIT || walk->how == PLACE_WITHOUT_LINKS)
        return fail(walk, ELOOP, name);
    /* Those in /proc are the kernel's, and may lead where no path does. */
    if (link->is_in_proc) {
        int reached = openat(folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        return reached >= 0 ? reached : fail(walk, errno, name);
    }
    enum place_walk how = walk->how;
    walk->how = PLACE_EXISTING;
    int reached = walk_from(walk, folder, link->target);
    walk->how = how;
    /* A colleague's link to a folder of their own takes us nowhere that they could not write. */
    struct stat status;
    if (is_meant(folder, &link->status) ||
        (geteuid() != 0 && fstat(reached, &status) == 0 && status.st_uid == link->status.st_uid))
        return reached;
    scope_close(&reached);
    error_set(walk->error, "%s is a symbolic link that another user may have put there", name);
    error_advise(walk->error, "remove it, or give the path that it leads to");
    return -1;
}

static int step(struct walk *walk, int folder, const char *name)
{
    /* Without O_DIRECTORY, an automounter would not be asked. */
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int next = openat(folder, name, flags);
    if (next < 0 && errno == ENOENT && walk->how == PLACE_CREATING &&
        (mkdirat(folder, name, 0777) == 0 || errno == EEXIST))
        next = openat(folder, name, flags);
    if (next >= 0)
        return next;
    int number = errno;
    struct entry entry;
    return look_at(folder, name, &entry) && S_ISLNK(entry.status.st_mode)
               ? follow(walk, folder, name, &entry)
               : fail(walk, number, name);
}

static int walk_from(struct walk *walk, int start, const char *path)
{
    SCOPED_FREE char *names = heap_copy_string(path);
    int folder = step(walk, start, *path == '/' ? "/" : ".");
    for (char *rest = names, *name; folder >= 0 && (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        SCOPED_CLOSE int parent = folder;
        folder = step(walk, parent, name);
    }
    return folder;
}

int place_open_folder(const char *path, enum place_walk how, struct error *error)
{
    return walk_from(&(struct walk){how, .error = error}, AT_FDCWD, path);
}

static bool find_from(struct walk *walk, int start, const char *path, struct place *place)
{
    const char *name = text_base_name(path);
    SCOPED_FREE char *folder = heap_format("%.*s", (int)(name - path), path);
    int descriptor = *path ? walk_from(walk, start, folder) : fail(walk, ENOENT, path);
    *place = (struct place){0};
    if (descriptor >= 0)
        *place = (struct place){descriptor, heap_copy_string(*name ? name : ".")};
    return descriptor >= 0;
}

bool place_find(struct place *place, const char *path, struct error *error)
{
    return find_from(&(struct walk){.error = error}, AT_FDCWD, path, place);
}

struct place place_in(int folder, const char *name)
{
    return (struct place){fcntl(folder, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
                          heap_copy_string(name)};
}

void place_deinit(struct place *place)
{
    if (place->name)
        scope_close(&place->folder);
    free(place->name);
    *place = (struct place){0};
}

/* Fails if something else has taken the place of what we saw. */
static int open_seen(const struct place *place, int flags, const struct stat *seen)
{
    int descriptor = openat(place->folder, place->name, flags | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (descriptor >= 0 &&
        (fstat(descriptor, &status) != 0 || status.st_ino != seen->st_ino ||
         status.st_dev != seen->st_dev || (status.st_mode & S_IFMT) != (seen->st_mode & S_IFMT))) {
        scope_close(&descriptor);
        errno = ESTALE;
    }
    return descriptor;
}

bool place_open_stream(const struct place *place, int *stream, struct error *error)
{
    *stream = -1;
    struct walk walk = {.error = error};
    SCOPED(place_deinit) struct place at = place_in(place->folder, place->name);
    struct entry entry;
    for (;;) {
        if (!look_at(at.folder, at.name, &entry))
            return walk.links || errno == ENOENT || error_set_errno(error, errno, "%s", at.name);
        if (!S_ISLNK(entry.status.st_mode) || entry.is_in_proc)
            break;
        struct place next;
        if (!is_meant(at.folder, &entry.status) || ++walk.links > LINK_LIMIT ||
            !find_from(&walk, at.folder, entry.target, &next))
            return true;
        place_deinit(&at);
        at = next;
    }
    if (entry.is_in_proc && fstatat(at.folder, at.name, &entry.status, 0) != 0)
        return error_set_errno(error, errno, "%s", at.name);
    /* A job that is root makes links that pass for the user's, and none should lead to a disk. */
    mode_t kind = entry.status.st_mode;
    if (S_ISREG(kind) || (walk.links && S_ISBLK(kind)))
        return true;
    if (S_ISFIFO(kind) && !entry.is_in_proc && !is_meant(at.folder, &entry.status)) {
        error_set(error, "it is a pipe that another user may have put there");
        return error_advise(error, "remove it, or use `-o -` and redirect that");
    }
    *stream =
        open_seen(&at, O_WRONLY | O_APPEND | (entry.is_in_proc ? 0 : O_NOFOLLOW), &entry.status);
    return *stream >= 0 || error_set_errno(error, errno, "%s", at.name);
}

int place_open_regular(const struct place *place, int flags)
{
    struct stat status;
    if (fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    errno = S_ISLNK(status.st_mode) ? ELOOP : S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return S_ISREG(status.st_mode) ? open_seen(place, flags | O_NOFOLLOW | O_NONBLOCK, &status)
                                   : -1;
}
