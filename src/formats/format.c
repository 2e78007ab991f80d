#include "formats/format.h"

#include <strings.h>

static const struct format *const formats[] = {
    &format_flamegraph, &format_raw,   &format_speedscope,  &format_chrometrace,
    &format_html,       &format_pprof, &format_perf_script, &format_text,
    &format_json,       &format_table, &format_csv,         &format_slr,
};

const struct format *format_at(size_t index)
{
    return index < ARRAY_LENGTH(formats) ? formats[index] : NULL;
}

/* The longest suffix wins, so that .trace.json is not taken for .json. */
const struct format *format_by_extension(const char *path)
{
    const struct format *found = NULL;
    size_t longest = 0;
    size_t path_length = strlen(path);
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
        for (const char *const *suffix = formats[i]->suffixes; *suffix; suffix++) {
            size_t length = strlen(*suffix);
            if (length > longest && length <= path_length &&
                strcasecmp(path + path_length - length, *suffix) == 0) {
                found = formats[i];
                longest = length;
            }
        }
    }
    return found;
}

uint64_t format_entries(const struct sample *sample)
{
    const uint64_t limit = 100000;
    return sample->flags & SAMPLE_SUMMED || sample->count > limit ? 1 : sample->count;
}

struct call_tree_shape format_tree_shape(const struct format_options *options)
{
    return (struct call_tree_shape){
        .view = options->view,
        .threads = options->threads,
        .processes = options->processes,
        .full_filenames = options->full_filenames,
        .lines = options->lines,
    };
}
