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
#include "base/place.h"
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

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Others may enter it, since a job may change its user, but neither list nor write it. */
static int make_home(const char *parent, char **path)
{
    SCOPED_FREE char *absolute = parent && *parent ? realpath(parent, NULL) : NULL;
    /* The loader cuts its list at these, and expands what follows a dollar. */
    if (!absolute || strpbrk(absolute, " :$\t\n"))
        return -1;
    struct error ignored;
    SCOPED_CLOSE int above = place_open_folder(parent, PLACE_EXISTING, &ignored);
    *path = heap_format("%s/sidelight-%u", absolute, geteuid());
    mkdirat(above, text_base_name(*path), 0700);
    int home = open_folder(above, text_base_name(*path));
    struct stat status;
    if (home < 0 || fstat(home, &status) != 0 || status.st_uid != geteuid() ||
        status.st_mode & 022 || fchmod(home, 0711) != 0)
        scope_close(&home);
    return home;
}

static uint64_t draw_secret(void)
{
    uint64_t secret = clock_wall();
    if (getrandom(&secret, sizeof secret, GRND_NONBLOCK) < 0)
        secret ^= (uint64_t)&secret << 16;
    return secret;
}

static bool write_file(int folder, const char *name, const void *bytes, size_t size)
{
    SCOPED_FREE char *draft = heap_format(".%016" PRIx64, draw_secret());
    SCOPED_CLOSE int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && file_write(file, bytes, size) && fchmod(file, 0644) == 0 &&
        renameat(folder, draft, folder, name) == 0)
        return true;
    unlinkat(folder, draft, 0);
    return false;
}

static bool can_execute(int home, const char *name)
{
    SCOPED_CLOSE int file = openat(home, name, O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    return mapped != MAP_FAILED && munmap(mapped, 1) == 0;
}

static void close_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

/*
 * Should a cleaner remove the home, anybody may make another. They cannot list ours, so a secret in
 * the library's name keeps them from planting one where the job will look.
 */
static char *provide_library(int home)
{
    const unsigned char *bytes = embedded_libsidelight_alloc_so;
    size_t size = embedded_libsidelight_alloc_so_size;
    SCOPED_FREE char *stem =
        heap_format(ALLOC_LIBRARY_PREFIX "-%016" PRIx64 "-", XXH3_64bits(bytes, size));
    SCOPED(buffer_deinit) struct buffer present = {0};
    SCOPED(close_listing) DIR *listing = file_list(home);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (text_starts_with(entry->d_name, stem) &&
            file_load(home, entry->d_name, size + 1, &present) && present.length == size &&
            memcmp(present.data, bytes, size) == 0)
            return heap_copy_string(entry->d_name);
    SCOPED_FREE char *name = heap_format("%s%016" PRIx64 ".so", stem, draw_secret());
    return write_file(home, name, bytes, size) ? heap_copy_string(name) : NULL;
}

static bool place_library(struct alloc_folder *folder, int home, const char *home_path)
{
    flock(home, LOCK_SH | LOCK_NB);
    SCOPED_FREE char *name = provide_library(home);
    if (!name)
        return false;
    if (!can_execute(home, name)) {
        unlinkat(home, name, 0);
        return false;
    }
    folder->library = heap_format("%s/%s", home_path, name);
    folder->library_home = home;
    return true;
}

/* The job may be adding a ring, until it finds the settings gone. */
static void remove_rings(int home, const char *name, int rings)
{
    SCOPED(close_listing) DIR *listing = file_list(rings);
    for (int tries = 0; tries < 3 && unlinkat(home, name, AT_REMOVEDIR) != 0 && listing; tries++) {
        unlinkat(rings, ALLOC_SETTINGS_FILE, 0);
        rewinddir(listing);
        for (struct dirent *entry; (entry = readdir(listing));)
            unlinkat(rings, entry->d_name, 0);
    }
}

static int open_settings(int rings)
{
    return place_open_regular(&(struct place){rings, ALLOC_SETTINGS_FILE}, O_RDONLY);
}

/* What recorders that were killed have left. */
static void remove_abandoned(int home)
{
    SCOPED(close_listing) DIR *listing = file_list(home);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_starts_with(entry->d_name, RINGS_PREFIX))
            continue;
        SCOPED_CLOSE int rings = open_folder(home, entry->d_name);
        SCOPED_CLOSE int settings = open_settings(rings);
        struct stat status;
        if (fstat(settings, &status) == 0 && time(NULL) - status.st_mtime > CLAIM_PATIENCE &&
            flock(settings, LOCK_SH | LOCK_NB) == 0)
            remove_rings(home, entry->d_name, rings);
    }
}

/* Whoever knows its name may add a ring, and only the job is told. */
static bool place_rings(struct alloc_folder *folder, int home, const char *home_path)
{
    remove_abandoned(home);
    SCOPED_FREE char *name = heap_format(RINGS_PREFIX "%016" PRIx64, draw_secret());
    if (mkdirat(home, name, 0700) != 0)
        return false;
    int rings = open_folder(home, name);
    SCOPED_CLOSE int trial =
        openat(rings, ALLOC_SETTINGS_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    off_t size = (off_t)(ALLOC_HEADER_SIZE + folder->settings.ring_words * sizeof(uint64_t));
    if (fallocate(trial, 0, 0, size) != 0 ||
        !write_file(rings, ALLOC_SETTINGS_FILE, &folder->settings, sizeof folder->settings) ||
        fchmod(rings, 01733) != 0) {
        remove_rings(home, name, rings);
        scope_close(&rings);
        return false;
    }
    folder->path = heap_format("%s/%s", home_path, name);
    folder->home = home;
    folder->rings = rings;
    return true;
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

/*
 * A pod's volumes are open to all of its users, and may be all that it can write to. An attempt
 * that succeeds keeps `home`.
 */
static bool place(struct alloc_folder *folder, const char *const *parents, size_t count,
                  bool (*attempt)(struct alloc_folder *folder, int home, const char *home_path))
{
    for (size_t i = 0; i < 2 * count; i++) {
        const char *parent = parents[i % count];
        SCOPED_FREE char *path = NULL;
        int home = is_guarded(parent) == (i < count) ? make_home(parent, &path) : -1;
        if (home >= 0 && attempt(folder, home, path))
            return true;
        scope_close(&home);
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
    SCOPED_CLOSE int settings = open_settings(folder->rings);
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
    if (folder->path) {
        remove_rings(folder->home, text_base_name(folder->path), folder->rings);
        close(folder->rings);
        close(folder->home);
    }
    if (folder->library)
        close(folder->library_home);
    if (folder->lock)
        close(folder->lock);
    free(folder->path);
    free(folder->library);
    *folder = (struct alloc_folder){0};
}
