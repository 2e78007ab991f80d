/* The recording itself, up to its last whole block. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/format.h"

static bool write_slr(struct recording *recording, const struct format_options *options,
                      FILE *stream, struct error *error)
{
    (void)options;
    if (lseek(recording->descriptor, 0, SEEK_SET) < 0)
        return error_set_errno(error, errno, "cannot read %s", recording->name);
    char piece[32 * KIB];
    for (uint64_t left = recording->length; left && !ferror(stream);) {
        ssize_t got = file_read(recording->descriptor, piece, MIN(left, sizeof piece));
        if (got <= 0)
            return error_set_errno(error, got ? errno : ENODATA, "cannot read %s", recording->name);
        fwrite(piece, 1, (size_t)got, stream);
        left -= (uint64_t)got;
    }
    return true;
}

const struct format format_slr = {
    .name = "slr",
    .extension = "slr",
    .suffixes = (const char *const[]){".slr", NULL},
    .binary = true,
    .write = write_slr,
};
