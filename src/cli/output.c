#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/message.h"
#include "profile/slr_format.h"
#include "profile/slr_lock.h"

bool output_error(struct error *error, int number, const char *path)
{
    error_set_errno(error, number, "cannot write %s", path);
    if (number == ENOENT)
        return error_advise(error, "create its folder, or choose another path with -o");
    if (number == ENOSPC || number == EDQUOT)
        return error_advise(error, "free some space, or choose another path with -o");
    return error_advise(error, "choose another path with -o");
}

/* For a failure that a function of place.h has described. */
static bool explain(struct error *error, const char *path)
{
    return error->number ? output_error(error, error->number, path)
                         : error_wrap(error, "cannot write %s", path);
}

static char *temporary_name(void)
{
    return heap_format(".sidelight-%d-%" PRIx64, getpid(), clock_now());
}

/* A nameless file leaves nothing behind if we are killed. Not every file system has them. */
static int create_in(int folder, mode_t mode, bool must_link, char **temporary)
{
    if (!must_link || access("/proc/self/fd", X_OK) == 0) {
        int descriptor = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
        if (descriptor >= 0)
            return descriptor;
    }
    SCOPED_FREE char *name = temporary_name();
    int descriptor = openat(folder, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (descriptor >= 0)
        *temporary = heap_copy_string(name);
    return descriptor;
}

static bool give_name(int nameless, int folder, const char *name)
{
    SCOPED_FREE char *self = heap_format("/proc/self/fd/%d", nameless);
    return linkat(AT_FDCWD, self, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Fails with EEXIST if the new name is taken, even by somebody who is doing the same. */
static bool rename_to_vacant(int folder, const char *name, const char *vacant)
{
    if (renameat2(folder, name, folder, vacant, RENAME_NOREPLACE) == 0)
        return true;
    if (errno == EEXIST || errno == ENOENT)
        return false;
    /* NFS lacks that call, so an empty file holds the name. */
    int holder = openat(folder, vacant, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (holder < 0)
        return false;
    close(holder);
    if (renameat(folder, name, folder, vacant) == 0)
        return true;
    int number = errno;
    unlinkat(folder, vacant, 0);
    errno = number;
    return false;
}

/* An empty file, such as mktemp makes, holds nothing to keep, unless a recorder has just made it.
 */
static bool is_blank(const struct place *place)
{
    SCOPED_CLOSE int file = place_open_regular(place, O_RDONLY);
    return file >= 0 && !slr_is_locked(file) && lseek(file, 0, SEEK_END) == 0;
}

/* It is judged after the move, when nobody else is about to take its name. */
static bool move_aside(const struct place *place, const char *path)
{
    for (int number = 1; number < INT_MAX; number++) {
        SCOPED_FREE char *name = heap_format("%s.%d", place->name, number);
        if (!rename_to_vacant(place->folder, place->name, name)) {
            if (errno == EEXIST)
                continue;
            return errno == ENOENT;
        }
        if (is_blank(&(struct place){place->folder, name}))
            unlinkat(place->folder, name, 0);
        else
            message_print("kept the earlier recording as %s.%d", path, number);
        return true;
    }
    return false;
}

static bool holds_recording(const struct place *place)
{
    SCOPED_CLOSE int file = place_open_regular(place, O_RDONLY);
    char magic[SLR_MAGIC_SIZE];
    return file >= 0 && file_read(file, magic, sizeof magic) == sizeof magic &&
           memcmp(magic, SLR_HEADER, sizeof magic) == 0;
}

/* /dev/stdout and /dev/fd/N lead to regular files when redirected, and must not be replaced. */
static bool names_a_descriptor(const char *path)
{
    const char *name = text_base_name(path);
    SCOPED_FREE char *folder = heap_format("%.*s", (int)(name - path), path);
    return (strcmp(folder, "/dev/") == 0 && text_starts_with(name, "std")) ||
           strcmp(folder, "/dev/fd/") == 0 || strcmp(folder, "/proc/self/fd/") == 0;
}

/* Gives either a stream to write to, or the place for a new file. */
static bool resolve(const char *path, int *stream, struct place *place, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    if (is_standard || names_a_descriptor(path)) {
        *stream = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                              : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (*stream < 0)
            output_error(error, errno, path);
        return *stream >= 0;
    }
    if (!place_find(place, path, error) || !place_open_stream(place, stream, error))
        return explain(error, path);
    if (*stream >= 0)
        place_deinit(place);
    return true;
}

static int create_replacement(struct output *output)
{
    const struct place *place = &output->place;
    struct stat status;
    bool exists = fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISREG(status.st_mode);
    if (exists && faccessat(place->folder, place->name, W_OK, 0) != 0)
        return -1;
    return create_in(place->folder, exists ? status.st_mode & 0777 : 0666, true,
                     &output->temporary);
}

static bool begin_stream(struct output *output, int descriptor, struct error *error)
{
    if (descriptor >= 0)
        output->stream = fdopen(descriptor, "w");
    if (output->stream)
        return true;
    scope_close(&descriptor);
    return output_error(error, errno, output->path);
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = heap_copy_string(path)};
    int stream = -1;
    return resolve(path, &stream, &output->place, error) &&
           begin_stream(output, stream >= 0 ? stream : create_replacement(output), error);
}

bool output_open_in(struct output *output, int folder, const char *folder_path, const char *name,
                    struct error *error)
{
    *output = (struct output){.path = heap_format("%s/%s", folder_path, name),
                              .place = place_in(folder, name)};
    return begin_stream(output, create_replacement(output), error);
}

/* A link cannot replace a file, so a nameless file first gets a name of its own. */
static bool give_temporary_name(struct output *output)
{
    if (!output->place.name || output->temporary)
        return true;
    output->temporary = temporary_name();
    return give_name(fileno(output->stream), output->place.folder, output->temporary);
}

static bool take_place(const struct output *output)
{
    const struct place *place = &output->place;
    return (output->supersedes || !holds_recording(place) || move_aside(place, output->path)) &&
           renameat(place->folder, output->temporary, place->folder, place->name) == 0;
}

bool output_commit(struct output *output, struct error *error)
{
    if (fflush(output->stream) != 0 || ferror(output->stream) || !give_temporary_name(output))
        return output_error(error, errno ? errno : EIO, output->path);
    int closed = fclose(output->stream);
    output->stream = NULL;
    if (closed != 0 || (output->place.name && !take_place(output)))
        return output_error(error, errno, output->path);
    free(output->temporary);
    output->temporary = NULL;
    return true;
}

void output_deinit(struct output *output)
{
    if (output->stream)
        fclose(output->stream);
    if (output->temporary)
        unlinkat(output->place.folder, output->temporary, 0);
    place_deinit(&output->place);
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}

int output_create_recording_at(const struct place *place, const char *path, const void *beginning,
                               size_t length)
{
    SCOPED_FREE char *temporary = NULL;
    int descriptor = create_in(place->folder, 0666, true, &temporary);
    if (descriptor < 0)
        return -1;
    slr_lock(descriptor);
    /* Several recorders may be after the same name, and each then moves the one before aside. */
    for (bool goes_on = file_write(descriptor, beginning, length); goes_on;) {
        if (temporary ? rename_to_vacant(place->folder, temporary, place->name)
                      : give_name(descriptor, place->folder, place->name))
            return descriptor;
        goes_on = errno == EEXIST && move_aside(place, path);
    }
    int number = errno;
    if (temporary)
        unlinkat(place->folder, temporary, 0);
    close(descriptor);
    errno = number;
    return -1;
}

int output_create_recording(const char *path, const void *beginning, size_t length,
                            struct error *error)
{
    SCOPED(place_deinit) struct place place = {0};
    int descriptor = -1;
    if (!resolve(path, &descriptor, &place, error))
        return -1;
    if (descriptor < 0)
        descriptor = output_create_recording_at(&place, path, beginning, length);
    else if (!file_write(descriptor, beginning, length))
        scope_close(&descriptor);
    if (descriptor < 0)
        output_error(error, errno, path);
    return descriptor;
}

int output_open_scratch(const char *path, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    SCOPED_FREE char *in_temporary = heap_format("%s/", folder && *folder ? folder : "/tmp");
    bool has_folder = strcmp(path, "-") != 0 && !text_starts_with(path, "/dev/");
    const char *paths[] = {has_folder ? path : in_temporary, in_temporary};
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        SCOPED(place_deinit) struct place place = {0};
        SCOPED_FREE char *name = NULL;
        int descriptor =
            place_find(&place, paths[i], error) ? create_in(place.folder, 0600, false, &name) : -1;
        if (name)
            unlinkat(place.folder, name, 0);
        if (descriptor >= 0)
            return descriptor;
    }
    int descriptor = memfd_create("sidelight", MFD_CLOEXEC);
    if (descriptor < 0) {
        error_set_errno(error, errno, "cannot make a temporary file in %s", in_temporary);
        error_advise(error, "set TMPDIR to a folder that you can write");
    }
    return descriptor;
}

int output_open_folder(const char *path, struct error *error)
{
    int folder = place_open_folder(path, PLACE_CREATING, error);
    if (folder >= 0)
        return folder;
    if (error->number) {
        error_set_errno(error, error->number, "cannot create the folder %s", path);
        error_advise(error, "choose another path with -o");
    } else {
        error_wrap(error, "cannot create the folder %s", path);
    }
    return -1;
}
