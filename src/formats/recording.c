#include "formats/recording.h"

#include <errno.h>
#include <unistd.h>

#include "profile/slr_reader.h"

static bool read_from_start(struct recording *recording, struct sink sink,
                            struct slr_progress *progress, struct error *error)
{
    if (lseek(recording->descriptor, 0, SEEK_SET) < 0)
        return error_set_errno(error, errno, "cannot read %s", recording->name);
    *progress = (struct slr_progress){
        .report = recording->report_progress, .context = recording, .limit = recording->length};
    if (!slr_read(recording->descriptor, recording->name, &recording->aggregate.tables, sink,
                  progress, error))
        return false;
    recording->passes++;
    return true;
}

bool recording_load(struct recording *recording, bool keeps_labels, struct error *error)
{
    aggregate_init(&recording->aggregate, keeps_labels);
    struct slr_progress progress = {0};
    if (!read_from_start(recording, aggregate_sink(&recording->aggregate), &progress, error))
        return false;
    aggregate_finish(&recording->aggregate);
    recording->length = progress.bytes_read;
    recording->torn = progress.torn;
    return true;
}

void recording_deinit(struct recording *recording)
{
    aggregate_deinit(&recording->aggregate);
}

bool recording_replay(struct recording *recording, struct sink sink, struct error *error)
{
    struct slr_progress progress = {0};
    if (!read_from_start(recording, sink, &progress, error))
        return false;
    if (progress.bytes_read != recording->length)
        return error_set(error, "cannot read %s: it was rewritten meanwhile; try again",
                         recording->name);
    return true;
}

const char *recording_title(const struct recording *recording)
{
    const char *title = recording->aggregate.summary.title;
    return title && *title ? title : "Sidelight profile";
}
