#include "cli/render.h"

#include <inttypes.h>
#include <malloc.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "formats/findings.h"
#include "formats/wording.h"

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
const struct option_spec option_counts = {
    "counts", 0, NULL, "Weigh allocations by their number, not their bytes", NULL};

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

static void show_progress(void *recording, uint64_t bytes_read)
{
    const struct rendering *rendering = recording;
    bool writing = rendering->recording.loaded;
    if (clock_now() < rendering->quiet_until || (writing && rendering->writes_to_terminal))
        return;
    message_progress("%s %s: %" PRIu64 "%%", writing ? "Converting" : "Reading",
                     rendering->recording.name,
                     bytes_read * 100 / MAX(rendering->size, MAX(bytes_read, 1)));
}

void rendering_init(struct rendering *rendering, const struct inputs *inputs,
                    const struct filter *filter)
{
    /* Left alone, glibc raises this, and the large arrays of each step stay ours once freed. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    *rendering = (struct rendering){
        .recording = {inputs->all.items, inputs->all.count, inputs->name, filter,
                      .report_progress = show_progress},
        .quiet_until = clock_now() + 300 * MILLISECOND,
    };
    VECTOR_EACH (input, &inputs->all) {
        struct stat status;
        if (inputs_stat(input, &status))
            rendering->size += (uint64_t)status.st_size;
    }
}

void rendering_deinit(struct rendering *rendering)
{
    message_progress_end();
    recording_deinit(&rendering->recording);
}

bool rendering_load(struct rendering *rendering, bool keeps_labels, struct error *error)
{
    struct recording *recording = &rendering->recording;
    bool loaded = recording_load(recording, keeps_labels, error);
    for (const char *line = buffer_string(&recording->warnings); *line;) {
        size_t length = strcspn(line, "\n");
        message_print("warning: %.*s", (int)length, line);
        line += length + (line[length] == '\n');
    }
    for (size_t i = 0; i < recording->input_count; i++)
        if (recording->inputs[i].torn && !rendering->expects_tear)
            message_print("warning: %s is cut off or damaged; this covers the part before that",
                          recording->inputs[i].name);
    return loaded;
}

/* Another tool's file may have an event with the name of one of our views of memory. */
static bool find_view(const struct aggregate *aggregate, const char *name, struct view *view)
{
    bool found = false;
    for (size_t i = 0; view_choice(i) && !found; i++) {
        found = strcasecmp(name, view_choice(i)) == 0;
        *view = found ? aggregate_qualify(aggregate, view_at(i)) : *view;
    }
    if (found && !view_is_of_memory(*view))
        return true;
    VECTOR_EACH (total, &aggregate->summary.totals) {
        if (strcasecmp(name, view_name(total->view)) == 0) {
            *view = total->view;
            return true;
        }
    }
    return found;
}

static void choose_default_view(const struct recording *recording, struct view *view)
{
    const struct aggregate *aggregate = &recording->aggregate;
    const struct summary *summary = &aggregate->summary;
    struct view first;
    if (summary->default_view && find_view(aggregate, summary->default_view, view))
        return;
    if (!summary->kept && summary->totals.count)
        *view = summary->totals.items[0].view;
    else if (!summary->kept && aggregate_view_at(aggregate, 0, &first))
        *view = first;
}

bool render_check_counts(bool weighs_counts, struct view view, struct error *error)
{
    return !weighs_counts || view_is_of_allocations(view) ||
           error_set(error,
                     "--counts does nothing in the %s view; use it with --view peak, leaks, "
                     "allocated or temporary",
                     view_name(view));
}

bool render_choose_view(const struct recording *recording, const char *name, struct view *view,
                        struct error *error)
{
    if (!name)
        choose_default_view(recording, view);
    if (!name || find_view(&recording->aggregate, name, view))
        return true;
    SCOPED(buffer_deinit) struct buffer known = {0};
    for (size_t i = 0; aggregate_view_at(&recording->aggregate, i, view); i++)
        buffer_format(&known, "%s%s", i ? ", " : "give one of ", view_name(*view));
    error_set(error, "--view cannot be \"%s\" for %s", name, recording->name);
    return error_advise(error, "%s", known.length ? buffer_string(&known) : "it has no samples");
}

static bool check_memory_view(const struct recording *recording, struct view view,
                              struct error *error)
{
    const struct aggregate *aggregate = &recording->aggregate;
    bool has_growth = aggregate_count(aggregate, (struct view){0, METRIC_GROWTH});
    if (view.metric == METRIC_GROWTH ? has_growth || aggregate->has_resident_sizes
                                     : aggregate->allocations.are_recorded)
        return true;
    if (view.metric == METRIC_GROWTH) {
        error_set(error, "cannot show growth from %s: memory was not followed", recording->name);
        return error_advise(error, "record with `sidelight run` or `sidelight watch`");
    }
    error_set(error, "cannot show the view %s from %s: allocations were not recorded",
              view_name(view), recording->name);
    return error_advise(error, "record with `sidelight run --alloc -- COMMAND`%s",
                        has_growth ? ", or use --view growth" : "");
}

bool render_check_view(const struct recording *recording, struct view view, struct error *error)
{
    if (view_is_of_memory(view))
        return check_memory_view(recording, view, error);
    if (view.flags || view.metric != METRIC_TIME)
        return true;
    VECTOR_EACH (part, &recording->aggregate.summary.parts.all) {
        if (!part->omits_waiting)
            continue;
        error_set(error, "cannot show wall time from %s: only running threads were sampled",
                  part->name ? part->name : recording->name);
        return error_advise(error, "use --view cpu, or record again with --idle");
    }
    return true;
}

static bool render(struct rendering *rendering, const struct render_request *request, FILE *stream,
                   struct render_totals *totals, struct error *error)
{
    struct recording *recording = &rendering->recording;
    const struct format *format = request->format;
    struct format_options options = request->options;
    options.view_is_asked = request->view != NULL;
    bool has_roots = options.threads || options.processes;
    bool summarises = format == &format_text || format == &format_json;
    bool lists_groups = summarises || format == &format_csv || format == &format_table;
    recording->groups_are_roots = lists_groups || (has_roots && format != &format_slr);
    /* pprof holds both, and only opens on one. */
    recording->weighs_counts = request->weighs_counts && format != &format_pprof;
    /* The page groups by one key itself, so that its reader can undo that. */
    if (format == &format_html)
        recording->groups_are_roots = !has_roots && request->filter.groups.count == 1;
    if (!rendering_load(rendering,
                        format->needs_labels || has_roots ||
                            (lists_groups && request->filter.groups.count),
                        error))
        return false;
    totals->failures = recording->failures;
    totals->misused = !render_choose_view(recording, request->view, &options.view, error) ||
                      !render_check_counts(request->weighs_counts, options.view, error);
    options.view.weighs_counts = request->weighs_counts;
    totals->is_estimate = options.view.is_estimate;
    if (totals->misused ||
        (format != &format_slr && !render_check_view(recording, options.view, error)))
        return false;
    if (summarises)
        groups_find(&recording->aggregate.summary.groups, &recording->aggregate, options.view);
    if ((summarises || format == &format_html) && !findings_add(recording, error))
        return false;
    totals->samples = aggregate_count(&recording->aggregate, options.view);
    totals->lost = summary_lost(&recording->aggregate.summary);
    SCOPED(buffer_deinit) struct buffer counted = {0};
    wording_add_counted(&counted, options.view);
    snprintf(totals->counted, sizeof totals->counted, "%s", buffer_string(&counted));
    if (rendering->writes_to_terminal)
        message_progress_end();
    return format->write(recording, &options, stream, error);
}

bool render_inputs(const struct inputs *inputs, const struct render_request *request,
                   struct output *output, struct render_totals *totals, struct error *error)
{
    *totals = (struct render_totals){0};
    if (!render_check_output(request->format, output, error))
        return false;
    SCOPED(rendering_deinit) struct rendering rendering;
    rendering_init(&rendering, inputs, &request->filter);
    rendering.expects_tear = request->expects_tear;
    rendering.writes_to_terminal = isatty(fileno(output->stream));
    return render(&rendering, request, output->stream, totals, error) &&
           output_commit(output, error);
}

bool render_recording(int descriptor, const char *name, const struct render_request *request,
                      struct output *output, struct render_totals *totals, struct error *error)
{
    SCOPED_FREE char *copy = heap_copy_string(name);
    struct recording_input input = {copy, descriptor};
    return render_inputs(&(struct inputs){{&input, 1}, copy}, request, output, totals, error);
}
