/* The recording itself: a copy up to its last whole block, or else its records written anew. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "formats/format.h"
#include "profile/excerpt.h"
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
    bool is_whole = filter_is_empty(recording->filter) && !options->omits_source;
    if (recording->input_count == 1 && is_whole) {
        SCOPED_CLOSE int descriptor = recording_open_input(recording->inputs, error);
        if (descriptor < 0)
            return false;
        if (is_recording(descriptor))
            return copy(descriptor, recording->inputs, stream, error);
    }
    /* A writer stores all of its tables, and what was left out must not remain in them. */
    SCOPED(excerpt_deinit) struct excerpt excerpt;
    excerpt_init(&excerpt, &recording->aggregate.tables,
                 options->omits_source ? EVENT_SOURCE : NULL);
    struct slr_writer *writer = slr_writer_create(fileno(stream), "the recording",
                                                  is_whole ? excerpt.from : &excerpt.tables, error);
    if (!writer)
        return false;
    struct sink sink = slr_writer_sink(writer);
    bool written =
        recording_replay_stored(recording, is_whole ? sink : excerpt_sink(&excerpt, sink), error) &&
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
