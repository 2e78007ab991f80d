#include "cli/render.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"

static const char *format_choice(size_t index)
{
    return format_at(index) ? format_at(index)->name : NULL;
}

const struct option_spec option_format = {"format", 'f', "FORMAT", "What to write", format_choice};
const struct option_spec option_threads = {"threads", 't', NULL,
                                           "Put each thread's stacks under its own frame", NULL};
const struct option_spec option_function = {
    "function", 'F', NULL, "Show each function's first line, not the line that ran", NULL};
const struct option_spec option_nolineno = {"nolineno", 0, NULL, "Show no line numbers", NULL};
const struct option_spec option_full_filenames = {
    "full-filenames", 0, NULL, "Show whole paths, not from the package down", NULL};
const struct option_spec option_no_source = {"no-source", 0, NULL,
                                             "Leave out the source lines of sampled code", NULL};

bool render_parse_options(const struct arguments *arguments, struct format_options *options,
                          struct error *error)
{
    bool by_function = arguments_count(arguments, &option_function);
    bool without_lines = arguments_count(arguments, &option_nolineno);
    if (by_function && without_lines)
        return error_set(error, "--function shows a function's first line and --nolineno shows "
                                "none; give only one of them");
    options->lines = by_function ? LINES_FUNCTION : LINES_EXACT;
    if (without_lines)
        options->lines = LINES_NONE;
    options->omits_source = arguments_count(arguments, &option_no_source);
    options->threads = arguments_count(arguments, &option_threads);
    options->full_filenames = arguments_count(arguments, &option_full_filenames);
    return true;
}

bool render_check_output(const struct format *format, const struct output *output,
                         struct error *error)
{
    if (!format->binary || !isatty(fileno(output->stream)))
        return true;
    error_set(error, "cannot write %s to a terminal: it is binary", format->name);
    return error_advise(error, "name a file with -o, or redirect the output");
}

struct rendering {
    struct recording recording; /* First, so that a pointer to it is one to the whole. */
    uint64_t size;
    uint64_t quiet_until;
    bool writes_to_terminal;
};

static void show_progress(void *recording, uint64_t bytes_read)
{
    const struct rendering *rendering = recording;
    bool writing = rendering->recording.passes > 0;
    if (clock_now() < rendering->quiet_until || (writing && rendering->writes_to_terminal))
        return;
    message_progress("%s %s: %" PRIu64 "%%", writing ? "Converting" : "Reading",
                     rendering->recording.name,
                     bytes_read * 100 / MAX(rendering->size, bytes_read));
}

static bool render(struct rendering *rendering, const struct render_request *request, FILE *stream,
                   struct error *error)
{
    struct recording *recording = &rendering->recording;
    const struct format_options *options = &request->options;
    bool keeps_labels = request->format->needs_labels || options->threads || options->processes;
    if (!recording_load(recording, keeps_labels, error))
        return false;
    bool shows_wall = options->view.flags == VIEW_WALL.flags && request->format != &format_slr;
    if (shows_wall && recording->aggregate.summary.omits_waiting) {
        error_set(error, "cannot show wall time from %s: only running threads were sampled",
                  recording->name);
        return error_advise(error, "use --view cpu, or record again with --idle");
    }
    if (rendering->writes_to_terminal)
        message_progress_end();
    return request->format->write(recording, options, stream, error);
}

bool render_recording(int descriptor, const char *name, const struct render_request *request,
                      struct output *output, struct render_totals *totals, struct error *error)
{
    if (!render_check_output(request->format, output, error))
        return false;
    /* Left alone, glibc raises this, and the large arrays of each step stay ours once freed. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    struct stat status;
    struct rendering rendering = {
        .recording = {.descriptor = descriptor, .name = name, .report_progress = show_progress},
        .size = fstat(descriptor, &status) == 0 ? (uint64_t)status.st_size : 0,
        .quiet_until = clock_now() + 300 * MILLISECOND,
        .writes_to_terminal = isatty(fileno(output->stream)),
    };
    bool done = render(&rendering, request, output->stream, error) && output_commit(output, error);
    message_progress_end();
    *totals = (struct render_totals){
        .samples = aggregate_count(&rendering.recording.aggregate, request->options.view),
        .lost = summary_lost(&rendering.recording.aggregate.summary),
        .torn = rendering.recording.torn,
    };
    recording_deinit(&rendering.recording);
    return done;
}
