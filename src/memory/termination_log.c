#include "memory/termination_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"

enum {
    SIZE_LIMIT = 4095
};

void termination_log_deinit(struct termination_log *log)
{
    buffer_deinit(&log->ours);
}

/* At the end of a line if there is one, and else of a character. */
static size_t fitting_length(const char *text, size_t room)
{
    size_t length = strlen(text);
    if (length <= room)
        return length;
    const char *newline = memrchr(text, '\n', room);
    if (newline)
        return (size_t)(newline + 1 - text);
    while (room && (text[room] & 0xc0) == 0x80)
        room--;
    return room;
}

static bool fail(const struct termination_log *log, struct error *error)
{
    error_set_errno(error, errno, "cannot write the termination log %s", log->path);
    return error_advise(error, "give another path with --termination-log");
}

/* It is written in place, so it must not be another name for some other file. */
static int open_at(const struct place *place)
{
    int file = place_open_regular(place, O_RDWR);
    if (file < 0 && errno == ENOENT)
        return openat(place->folder, place->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    /* The count is of use only from a moment at which our name was among them. */
    struct stat opened;
    struct stat named;
    if (file >= 0 && (fstat(file, &opened) != 0 ||
                      fstatat(place->folder, place->name, &named, AT_SYMLINK_NOFOLLOW) != 0 ||
                      named.st_ino != opened.st_ino || MAX(opened.st_nlink, named.st_nlink) > 1)) {
        scope_close(&file);
        errno = EMLINK;
    }
    return file;
}

/* The file is a mount point, so it cannot be replaced; and we may die between any two calls. */
bool termination_log_write(struct termination_log *log, const char *text, struct error *error)
{
    if (!*text && !log->ours.length)
        return true;
    SCOPED(place_deinit) struct place found = {0};
    if (!log->place && !place_find(&found, log->path, error)) {
        errno = error->number ? error->number : ELOOP;
        return fail(log, error);
    }
    SCOPED_CLOSE int file = open_at(log->place ? log->place : &found);
    char contents[SIZE_LIMIT + 1];
    ssize_t got = file < 0 ? -1 : pread(file, contents, sizeof contents, 0);
    if (got < 0)
        return fail(log, error);
    if (got > SIZE_LIMIT)
        return true; /* The job has filled it. */
    size_t before = (size_t)got;
    size_t length = before;
    char *ours =
        log->ours.length ? memmem(contents, length, log->ours.data, log->ours.length) : NULL;
    if (ours) {
        length -= log->ours.length;
        memmove(ours, ours + log->ours.length, length - (size_t)(ours - contents));
    }

    buffer_truncate(&log->ours, 0);
    if (*text && length && length < SIZE_LIMIT && contents[length - 1] != '\n')
        buffer_add_byte(&log->ours, '\n');
    buffer_add(&log->ours, text, fitting_length(text, SIZE_LIMIT - length - log->ours.length));
    memcpy(contents + length, buffer_string(&log->ours), log->ours.length);
    length += log->ours.length;
    memset(contents + length, '\n', sizeof contents - length);
    return (file_write(file, contents, MAX(length, before)) &&
            ftruncate(file, (off_t)length) == 0) ||
           fail(log, error);
}
