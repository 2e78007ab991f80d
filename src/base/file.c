#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scope.h"

ssize_t file_read(int descriptor, void *data, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t got = read(descriptor, (char *)data + done, length - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}

bool file_write(int descriptor, const void *data, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t put = write(descriptor, (const char *)data + done, length - done);
        if (put < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(put, 0);
    }
    return true;
}

bool file_load(int directory, const char *path, size_t limit, struct buffer *contents)
{
    buffer_truncate(contents, 0);
    SCOPED_CLOSE int descriptor = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    while (contents->length < limit) {
        size_t start = contents->length;
        size_t wanted = MIN(MAX(start, 4 * KIB), limit - start);
        ssize_t got = file_read(descriptor, buffer_extend(contents, wanted), wanted);
        buffer_truncate(contents, start + (size_t)MAX(got, 0));
        if (got < (ssize_t)wanted)
            return got >= 0;
    }
    return true;
}

DIR *file_list(int folder)
{
    int descriptor = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!listing)
        scope_close(&descriptor);
    return listing;
}

int file_reopen_regular(int located)
{
    SCOPED_CLOSE int owned = located;
    struct stat status;
    if (owned < 0 || fstat(owned, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", owned);
    /* Without O_NONBLOCK, a lease on the file would make us wait. */
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool file_is_shortage(int number)
{
    return number == EMFILE || number == ENFILE || number == ENOMEM;
}
