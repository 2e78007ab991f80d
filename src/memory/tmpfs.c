#include "memory/tmpfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/mounts.h"
#include "target/root_files.h"

enum {
    FILE_LIMIT = 16,
    MOUNT_LIMIT = 32,
    DESCRIPTOR_LIMIT = 512,
    ENTRY_LIMIT = 50000,
    DEPTH_LIMIT = 32,
    BLOCK_SIZE = 512,
};

static void remove_file(struct tmpfs_files *files, size_t index)
{
    struct tmpfs_file *file = &files->all.items[index];
    free(file->path);
    free(file->folder);
    memmove(file, file + 1, (--files->all.count - index) * sizeof *file);
}

void tmpfs_files_deinit(struct tmpfs_files *files)
{
    while (files->all.count)
        remove_file(files, files->all.count - 1);
    VECTOR_DEINIT(&files->all);
}

static bool is_too_small(const struct tmpfs_files *files, int64_t bytes)
{
    return !bytes ||
           (files->all.count == FILE_LIMIT && bytes <= files->all.items[FILE_LIMIT - 1].bytes);
}

int64_t tmpfs_files_note(struct tmpfs_files *files, struct tmpfs_file file)
{
    int64_t before = 0;
    for (size_t i = files->all.count; i-- > 0;) {
        const struct tmpfs_file *known = &files->all.items[i];
        if (known->device != file.device || known->inode != file.inode)
            continue;
        if (known->seen > file.seen)
            return 0;
        before = known->bytes;
        remove_file(files, i);
    }
    if (is_too_small(files, file.bytes))
        return 0;
    if (files->all.count == FILE_LIMIT)
        remove_file(files, FILE_LIMIT - 1);
    file.path = heap_copy_string(file.path);
    file.folder = file.folder ? heap_copy_string(file.folder) : NULL;
    VECTOR_PUSH(&files->all, file);
    struct tmpfs_file *place = &files->all.items[files->all.count - 1];
    for (; place > files->all.items && place[-1].bytes < file.bytes; place--)
        *place = place[-1];
    *place = file;
    return MAX(file.bytes - before, 0);
}

void tmpfs_files_forget(struct tmpfs_files *files, const char *folder, uint64_t time)
{
    for (size_t i = files->all.count; i-- > 0;) {
        const struct tmpfs_file *file = &files->all.items[i];
        bool is_meant =
            folder && file->folder ? strcmp(folder, file->folder) == 0 : folder == file->folder;
        if (is_meant && file->seen < time)
            remove_file(files, i);
    }
}

void tmpfs_mounts_deinit(struct tmpfs_mounts *mounts)
{
    VECTOR_EACH (mount, &mounts->all)
        free(mount->point);
    VECTOR_DEINIT(&mounts->all);
    map_deinit(&mounts->other_devices);
}

static struct tmpfs_mount *find_mount(const struct tmpfs_mounts *mounts, uint64_t device)
{
    VECTOR_EACH (mount, &mounts->all)
        if (mount->device == device)
            return mount;
    return NULL;
}

void tmpfs_mounts_learn(struct tmpfs_mounts *mounts, const struct process *process)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    process_load(process, "mountinfo", 16 * MIB, &text);
    char *rest = text.data;
    for (struct mount mount; mounts->all.count < MOUNT_LIMIT && mounts_next(&rest, &mount);)
        if (strcmp(mount.type, "tmpfs") == 0 && !mount_option(&mount, "ro") &&
            !text_starts_with(mount.point, "/sys/") && !text_starts_with(mount.point, "/proc/") &&
            !find_mount(mounts, mount.device))
            VECTOR_PUSH(&mounts->all,
                        (struct tmpfs_mount){mount.device, heap_copy_string(mount.point)});
}

/* statfs would tell, but waits for the server of a network file system. */
static struct tmpfs_mount *identify(struct tmpfs_mounts *mounts, const struct process *process,
                                    uint64_t device)
{
    if (!find_mount(mounts, device) && !map_get(&mounts->other_devices, device)) {
        tmpfs_mounts_learn(mounts, process);
        map_set(&mounts->other_devices, device, 1);
    }
    return find_mount(mounts, device);
}

struct tmpfs_writing tmpfs_look_at_writer(const struct process *process,
                                          struct tmpfs_mounts *mounts, struct tmpfs_files *files,
                                          uint64_t now)
{
    SCOPED_CLOSE int folder = process_open(process, "fd", O_RDONLY | O_DIRECTORY);
    struct tmpfs_writing writing = {.may_write = folder < 0 && errno == EACCES};
    pid_list numbers = {0};
    if (folder >= 0)
        proc_list(folder, ".", &numbers);
    for (size_t i = 0; i < MIN(numbers.count, DESCRIPTOR_LIMIT); i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", numbers.items[i]);
        struct statx status;
        struct stat link;
        /* Such file systems have no device of their own. The link's mode is the descriptor's. */
        if (statx(folder, name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_BLOCKS,
                  &status) ||
            !S_ISREG(status.stx_mode) || status.stx_dev_major ||
            fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) || !(link.st_mode & S_IWUSR))
            continue;
        char path[PATH_MAX] = "";
        uint64_t device = makedev(0, status.stx_dev_minor);
        struct tmpfs_mount *mount = identify(mounts, process, device);
        if (readlinkat(folder, name, path, sizeof path - 1) < 0 ||
            (!mount && !text_starts_with(path, "/memfd:")))
            continue;
        if (mount)
            mount->is_written = true;
        bool has_name = mount && !text_ends_with(path, " (deleted)");
        /* Every process of a job has its log. */
        writing.may_write |=
            numbers.items[i] > STDERR_FILENO || status.stx_blocks > MIB / BLOCK_SIZE;
        writing.grown += tmpfs_files_note(
            files, (struct tmpfs_file){path, has_name ? mount->point : NULL, device, status.stx_ino,
                                       (int64_t)status.stx_blocks * BLOCK_SIZE, now});
    }
    VECTOR_DEINIT(&numbers);
    return writing;
}

struct descent {
    struct buffer path;
    size_t depth;
    struct {
        DIR *listing;
        size_t path_length;
    } steps[DEPTH_LIMIT];
};

static void descent_deinit(struct descent *descent)
{
    while (descent->depth)
        closedir(descent->steps[--descent->depth].listing);
    buffer_deinit(&descent->path);
}

static void enter(struct descent *descent, int parent, const char *name)
{
    int folder = descent->depth < DEPTH_LIMIT
                     ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                     : -1;
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        scope_close(&folder);
        return;
    }
    descent->steps[descent->depth].listing = listing;
    descent->steps[descent->depth++].path_length = descent->path.length;
}

bool tmpfs_search(int root, const struct tmpfs_mount *mount, uint64_t unix_time,
                  struct tmpfs_files *files, uint64_t now)
{
    SCOPED(descent_deinit) struct descent descent = {0};
    SCOPED_CLOSE int top = root_locate_below(root, mount->point);
    buffer_add_string(&descent.path, strcmp(mount->point, "/") == 0 ? "" : mount->point);
    enter(&descent, top, ".");
    size_t entries = 0;
    for (; descent.depth && entries < ENTRY_LIMIT; entries++) {
        DIR *listing = descent.steps[descent.depth - 1].listing;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            closedir(descent.steps[--descent.depth].listing);
            continue;
        }
        struct statx status;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            statx(dirfd(listing), entry->d_name,
                  AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_BASIC_STATS,
                  &status) != 0 ||
            makedev(status.stx_dev_major, status.stx_dev_minor) != mount->device)
            continue;
        buffer_truncate(&descent.path, descent.steps[descent.depth - 1].path_length);
        buffer_format(&descent.path, "/%s", entry->d_name);
        int64_t bytes = (int64_t)status.stx_blocks * BLOCK_SIZE;
        if (S_ISDIR(status.stx_mode))
            enter(&descent, dirfd(listing), entry->d_name);
        else if ((uint64_t)status.stx_ctime.tv_sec >= unix_time / SECOND)
            tmpfs_files_note(files, (struct tmpfs_file){descent.path.data, mount->point,
                                                        mount->device, status.stx_ino, bytes, now});
    }
    return entries && !descent.depth;
}
