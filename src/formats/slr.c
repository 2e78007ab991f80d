/* The recording itself: a copy up to its last whole block, or else its records written anew. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "formats/format.h"
#include "profile/slr_format.h"
#include "profile/slr_writer.h"

static bool is_recording(int descriptor)
{
    char magic[SLR_MAGIC_SIZE];
    return pread(descriptor, magic, sizeof magic, 0) == sizeof magic &&
           memcmp(magic, SLR_MAGIC, sizeof magic) == 0;
}

/* This keeps what a later release wrote and we do not know. */
static bool copy(int descriptor, const struct recording_input *input, FILE *stream,
                 struct error *error)
{
    char piece[32 * KIB];
    for (uint64_t left = input->length; left && !ferror(stream);) {
        ssize_t got = file_read(descriptor, piece, MIN(left, sizeof piece));
        if (got <= 0)
            return error_set_errno(error, got ? errno : ENODATA, "cannot read %s", input->name);
        fwrite(piece, 1, (size_t)got, stream);
        left -= (uint64_t)got;
    }
    return true;
}

static bool write_slr(struct recording *recording, const struct format_options *options,
                      FILE *stream, struct error *error)
{
    (void)options;
    if (recording->input_count == 1 && filter_is_empty(recording->filter)) {
        SCOPED_CLOSE int descriptor = recording_open_input(recording->inputs, error);
        if (descriptor < 0)
            return false;
        if (is_recording(descriptor))
            return copy(descriptor, recording->inputs, stream, error);
    }
    struct slr_writer *writer =
        slr_writer_create(fileno(stream), "the recording", &recording->aggregate.tables, error);
    bool written = writer && recording_replay(recording, slr_writer_sink(writer), error) &&
                   slr_writer_flush(writer, error);
    slr_writer_destroy(writer);
    return written;
}

const struct format format_slr = {
    .name = "slr",
    .extension = "slr",
    .suffixes = (const char *const[]){".slr", NULL},
    .binary = true,
    .write = write_slr,
};
