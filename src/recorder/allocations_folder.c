#include "recorder/allocations_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define RINGS_PREFIX "rings-"

enum {
    SAMPLED_RING_SIZE = 1 << 20,
    EXACT_RING_SIZE = 4 << 20,
    CLAIM_PATIENCE = 600, /* Seconds. */
};

extern const unsigned char embedded_libsidelight_alloc_so[];
extern const size_t embedded_libsidelight_alloc_so_size;

/* Others may enter it, since a job may change its user, but neither list nor write it. */
static char *make_home(const char *parent)
{
    SCOPED_FREE char *absolute = parent && *parent ? realpath(parent, NULL) : NULL;
    /* The loader cuts its list at these, and expands what follows a dollar. */
    if (!absolute || strpbrk(absolute, " :$\t\n"))
        return NULL;
    char *home = heap_format("%s/sidelight-%u", absolute, geteuid());
    mkdir(home, 0700);
    struct stat status;
    if (lstat(home, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & 022) && chmod(home, 0711) == 0)
        return home;
    free(home);
    return NULL;
}

static bool write_file(const char *path, const void *bytes, size_t size)
{
    SCOPED_FREE char *draft = heap_format("%s.XXXXXX", path);
    SCOPED_CLOSE int file = mkostemp(draft, O_CLOEXEC);
    if (file >= 0 && file_write(file, bytes, size) && fchmod(file, 0644) == 0 &&
        rename(draft, path) == 0)
        return true;
    unlink(draft);
    return false;
}

static bool can_execute(const char *path)
{
    SCOPED_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    return mapped != MAP_FAILED && munmap(mapped, 1) == 0;
}

static bool place_library(struct alloc_folder *folder, const char *home)
{
    const unsigned char *bytes = embedded_libsidelight_alloc_so;
    size_t size = embedded_libsidelight_alloc_so_size;
    SCOPED_FREE char *path = heap_format("%s/" ALLOC_LIBRARY_PREFIX "-%016" PRIx64 ".so", home,
                                         XXH3_64bits(bytes, size));
    SCOPED(buffer_deinit) struct buffer present = {0};
    bool is_there = file_load(AT_FDCWD, path, size + 1, &present) && present.length == size &&
                    memcmp(present.data, bytes, size) == 0;
    if (!is_there && !write_file(path, bytes, size))
        return false;
    if (can_execute(path))
        folder->library = heap_copy_string(path);
    else
        unlink(path);
    return folder->library;
}

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

/* The job may be adding a ring, until it finds the settings gone. */
static void remove_rings(const char *path)
{
    SCOPED(close_listing) DIR *listing = opendir(path);
    for (int tries = 0; listing && tries < 3 && rmdir(path) != 0; tries++) {
        unlinkat(dirfd(listing), ALLOC_SETTINGS_FILE, 0);
        rewinddir(listing);
        for (struct dirent *entry; (entry = readdir(listing));)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
}

static int open_settings(const char *path)
{
    SCOPED_FREE char *settings = heap_format("%s/" ALLOC_SETTINGS_FILE, path);
    return open(settings, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* What recorders that were killed have left. */
static void remove_abandoned(const char *home)
{
    SCOPED(close_listing) DIR *listing = opendir(home);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(entry->d_name, RINGS_PREFIX))
            continue;
        SCOPED_FREE char *path = heap_format("%s/%s", home, entry->d_name);
        SCOPED_CLOSE int settings = open_settings(path);
        struct stat status;
        if (fstat(settings, &status) == 0 && time(NULL) - status.st_mtime > CLAIM_PATIENCE &&
            flock(settings, LOCK_SH | LOCK_NB) == 0)
            remove_rings(path);
    }
}

/* Whoever knows its name may add a ring, and only the job is told. */
static bool place_rings(struct alloc_folder *folder, const char *home)
{
    remove_abandoned(home);
    uint64_t secret = clock_wall();
    if (getrandom(&secret, sizeof secret, GRND_NONBLOCK) < 0)
        secret ^= (uint64_t)&secret << 16;
    SCOPED_FREE char *path = heap_format("%s/" RINGS_PREFIX "%016" PRIx64, home, secret);
    SCOPED_FREE char *settings = heap_format("%s/" ALLOC_SETTINGS_FILE, path);
    if (mkdir(path, 0700) != 0)
        return false;
    SCOPED_CLOSE int trial = open(settings, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    off_t size = (off_t)(ALLOC_HEADER_SIZE + folder->settings.ring_words * sizeof(uint64_t));
    if (fallocate(trial, 0, 0, size) == 0 &&
        write_file(settings, &folder->settings, sizeof folder->settings) && chmod(path, 01733) == 0)
        folder->path = heap_copy_string(path);
    else
        remove_rings(path);
    return folder->path;
}

/* Whether nobody else could put another folder in the place of one of ours in `parent`. */
static bool is_guarded(const char *parent)
{
    SCOPED_FREE char *path = parent ? realpath(parent, NULL) : NULL;
    for (char *end = path ? path + strlen(path) : NULL; end; end = strrchr(path, '/')) {
        *end = '\0';
        struct stat status;
        if (stat(*path ? path : "/", &status) != 0 ||
            (status.st_uid != 0 && status.st_uid != geteuid()) ||
            (status.st_mode & 022 && !(status.st_mode & S_ISVTX)))
            return false;
    }
    return path;
}

/* A pod's volumes are open to all of its users, and may be all that it can write to. */
static bool place(struct alloc_folder *folder, const char *const *parents, size_t count,
                  bool (*attempt)(struct alloc_folder *folder, const char *home))
{
    for (size_t i = 0; i < 2 * count; i++) {
        const char *parent = parents[i % count];
        SCOPED_FREE char *home = is_guarded(parent) == (i < count) ? make_home(parent) : NULL;
        if (home && attempt(folder, home))
            return true;
    }
    return false;
}

bool alloc_folder_create(struct alloc_folder *folder, const char *last_resort, struct error *error)
{
    struct alloc_settings *settings = &folder->settings;
    settings->magic = ALLOC_MAGIC;
    settings->ring_words =
        (settings->interval ? SAMPLED_RING_SIZE : EXACT_RING_SIZE) / sizeof(uint64_t);
    /* A ring on a disk would be written back again and again. */
    const char *const parents[] = {"/dev/shm", getenv("TMPDIR"), "/tmp",
                                   "/var/tmp", "/dev/shm",       last_resort};
    if (!place(folder, parents + 1, ARRAY_LENGTH(parents) - 1, place_library))
        return error_set(error, "there is no place from which the job could load our library; set "
                                "TMPDIR to a writable folder that is not mounted noexec");
    if (!place(folder, parents, ARRAY_LENGTH(parents), place_rings))
        return error_set(error, "there is no room for the memory that we share with the job; make "
                                "some in /dev/shm, or set TMPDIR to a writable folder");
    return true;
}

void alloc_folder_claim(struct alloc_folder *folder)
{
    SCOPED_CLOSE int settings = open_settings(folder->path);
    if (flock(settings, LOCK_EX) == 0)
        folder->lock = MAX(fcntl(settings, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), 0);
}

void alloc_folder_export(const struct alloc_folder *folder)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    buffer_add_string(&list, folder->library);
    const char *given = getenv("LD_PRELOAD");
    SCOPED_FREE char *others = heap_copy_string(given ? given : "");
    for (char *rest = others, *name; (name = strsep(&rest, ": "));)
        if (*name && !text_starts_with(text_base_name(name), ALLOC_LIBRARY_PREFIX))
            buffer_format(&list, ":%s", name);
    setenv("LD_PRELOAD", buffer_string(&list), true);
    setenv(ALLOC_VARIABLE, folder->path, true);
}

void alloc_folder_deinit(struct alloc_folder *folder)
{
    if (folder->path)
        remove_rings(folder->path);
    if (folder->lock)
        close(folder->lock);
    free(folder->path);
    free(folder->library);
    *folder = (struct alloc_folder){0};
}
