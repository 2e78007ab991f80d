#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

bool output_error(struct error *error, int number, const char *path)
{
    error_set_errno(error, number, "cannot write %s", path);
    if (number == ENOENT)
        return error_advise(error, "create its folder, or choose another path with -o");
    if (number == ENOSPC || number == EDQUOT)
        return error_advise(error, "free some space, or choose another path with -o");
    return error_advise(error, "choose another path with -o");
}

static char *folder_of(const char *path)
{
    int length = (int)(text_base_name(path) - path);
    return length ? heap_format("%.*s", length, path) : heap_copy_string("./");
}

static char *temporary_name(const char *path)
{
    SCOPED_FREE char *folder = folder_of(path);
    return heap_format("%s.sidelight-%d-%" PRIx64, folder, getpid(), clock_now());
}

/* A nameless file leaves nothing behind if we are killed. Not every file system has them. */
static int create_beside(const char *path, mode_t mode, bool must_link, char **temporary)
{
    SCOPED_FREE char *folder = folder_of(path);
    if (!must_link || access("/proc/self/fd", X_OK) == 0) {
        int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
        if (descriptor >= 0)
            return descriptor;
    }
    SCOPED_FREE char *name = temporary_name(path);
    int descriptor = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (descriptor >= 0)
        *temporary = heap_copy_string(name);
    return descriptor;
}

/* /dev/stdout and /dev/fd/N lead to regular files when redirected, and must not be replaced. */
static bool names_a_descriptor(const char *path)
{
    return text_starts_with(path, "/dev/std") || text_starts_with(path, "/dev/fd/") ||
           text_starts_with(path, "/proc/self/fd/");
}

static int open_descriptor(struct output *output)
{
    const char *path = output->path;
    if (strcmp(path, "-") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || !*text_base_name(path)))
        return -1;
    if (exists && (!S_ISREG(status.st_mode) || names_a_descriptor(path)))
        return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (exists && access(path, W_OK) != 0)
        return -1;
    output->replaces = true;
    return create_beside(path, exists ? status.st_mode & 0777 : 0666, true, &output->temporary);
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = heap_copy_string(path)};
    int descriptor = open_descriptor(output);
    if (descriptor >= 0)
        output->stream = fdopen(descriptor, "w");
    if (output->stream)
        return true;
    scope_close(&descriptor);
    return output_error(error, errno, path);
}

/* A link cannot replace a file, so a nameless file first gets a name of its own. */
static bool give_temporary_name(struct output *output)
{
    if (!output->replaces || output->temporary)
        return true;
    SCOPED_FREE char *self = heap_format("/proc/self/fd/%d", fileno(output->stream));
    output->temporary = temporary_name(output->path);
    return linkat(AT_FDCWD, self, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) == 0;
}

bool output_commit(struct output *output, struct error *error)
{
    if (fflush(output->stream) != 0 || ferror(output->stream) || !give_temporary_name(output))
        return output_error(error, errno ? errno : EIO, output->path);
    int closed = fclose(output->stream);
    output->stream = NULL;
    if (closed != 0 || (output->replaces && rename(output->temporary, output->path) != 0))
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
        unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}

int output_open_scratch(const char *path, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    SCOPED_FREE char *in_temporary = heap_format("%s/", folder && *folder ? folder : "/tmp");
    bool has_folder = strcmp(path, "-") != 0 && !text_starts_with(path, "/dev/");
    const char *places[] = {has_folder ? path : in_temporary, in_temporary};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        SCOPED_FREE char *name = NULL;
        int descriptor = create_beside(places[i], 0600, false, &name);
        if (name)
            unlink(name);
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

bool output_make_folder(const char *path, struct error *error)
{
    SCOPED_FREE char *partial = heap_format("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST) {
            error_set_errno(error, errno, "cannot create the folder %s", partial);
            return error_advise(error, "choose another path with -o");
        }
        *slash = '/';
    }
    return true;
}
