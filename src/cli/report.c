/* sidelight report: shows, converts or merges recordings. */
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/render.h"
#include "cli/table_options.h"

static const struct option_spec option_process_frames = {
    "subprocesses", 's', NULL, "Put each process's stacks under its own frame", NULL};

static bool choose_format(const struct arguments *arguments, const char *path,
                          const struct format **format, struct error *error)
{
    if (arguments_count(arguments, &option_format)) {
        size_t index = 0;
        bool known = arguments_choice(arguments, &option_format, &index, error);
        *format = format_at(index);
        return known;
    }
    *format = strcmp(path, "-") == 0 ? &format_text : format_by_extension(path);
    if (*format)
        return true;
    SCOPED(buffer_deinit) struct buffer known = {0};
    for (size_t i = 0; format_at(i); i++)
        if (format_at(i)->suffixes[0])
            buffer_format(&known, " %s", format_at(i)->suffixes[0]);
    return error_set(error,
                     "cannot tell the format from the name %s; give -f, or end it in one of%s",
                     path, buffer_string(&known));
}

static bool check_counts(const struct render_request *request, struct error *error)
{
    bool keeps_all = request->format == &format_html || request->format == &format_slr;
    return !request->weighs_counts || !keeps_all ||
           error_set(error,
                     "--counts does nothing in the %s format; leave it out, or use -f flamegraph",
                     request->format->name);
}

static bool parse_request(const struct arguments *arguments, const char *path,
                          struct render_request *request, struct error *error)
{
    if (!arguments->operands.count)
        return error_set(error, "report needs a recording; give a .slr file, or a folder that "
                                "`sidelight run` made");
    request->view = arguments_value(arguments, &option_view);
    request->weighs_counts = arguments_count(arguments, &option_counts);
    request->options.view = VIEW_CPU;
    request->options.processes = arguments_count(arguments, &option_process_frames);
    return inputs_parse_filter(arguments, &request->filter, error) &&
           render_parse_options(arguments, &request->options, error) &&
           choose_format(arguments, path, &request->format, error) &&
           check_counts(request, error) &&
           table_options_parse(arguments, request->format, &request->options.table, error);
}

static void request_deinit(struct render_request *request)
{
    filter_deinit(&request->filter);
}

static int run_report(const struct arguments *arguments)
{
    const char *path = arguments_value(arguments, &option_report_output);
    path = path ? path : "-";
    struct error error;
    SCOPED(request_deinit) struct render_request request = {0};
    if (!parse_request(arguments, path, &request, &error))
        return message_usage(&error);

    SCOPED(inputs_deinit) struct inputs inputs = {0};
    VECTOR_EACH (operand, &arguments->operands)
        if (!inputs_add(&inputs, *operand, &error))
            return message_failure(&error);
    if (!inputs_check_distinct(&inputs, path, &error))
        return message_usage(&error);
    SCOPED(output_deinit) struct output output = {0};
    if (!output_open(&output, path, &error))
        return message_failure(&error);
    if (!render_check_output(request.format, &output, &error))
        return message_usage(&error);

    struct render_totals totals;
    if (!render_inputs(&inputs, &request, &output, &totals, &error))
        return totals.misused ? message_usage(&error) : message_failure(&error);
    if (!totals.samples && request.format != &format_text && request.format != &format_slr)
        message_print("warning: %s has no %s", inputs.name, totals.counted);
    /* These have no place to say so. */
    if (totals.is_estimate &&
        (request.format == &format_raw || request.format == &format_perf_script))
        message_print("the amounts are estimates, from sampled allocations");
    if (!totals.failures)
        return EXIT_DONE;
    message_print("%zu of %zu files could not be read; the rest were merged", totals.failures,
                  inputs.all.count);
    return EXIT_FAILED;
}

const struct command command_report = {
    .name = "report",
    .summary = "Show, convert or merge recordings",
    .usage = "FILE-OR-DIR... [-o FILE] [-f FORMAT] [--view VIEW]",
    .description =
        "Reads .slr files, the recordings in and below folders, or standard input (-), and\n"
        "prints a summary. A recording may be torn, or still growing. Several are merged\n"
        "by name and label, and aligned by their clocks. Collapsed stacks, `perf script`\n"
        "text, pprof and speedscope files are read too, gzipped or not.\n"
        "\n"
        "Without -f, the name after -o decides the format: .html, .svg (flamegraph), .txt,\n"
        ".folded or .collapsed (raw), .speedscope.json, .trace.json (chrometrace), .json\n"
        "(the summary), .pb.gz or .pprof, .perf (perf-script), .csv, .table.html and .slr.\n"
        "\n"
        "The cpu view counts samples on a CPU, wall those running or waiting, and gil\n"
        "those holding the GIL. Each event that was recorded, such as page-faults, is a\n"
        "view too. growth has the resident memory that each stack gained. With `run --alloc`,\n"
        "peak has what was alive at the heap's highest, leaks what was at the end, allocated\n"
        "all allocations, and temporary those freed almost at once.\n",
    .examples = "# How the job ended, and its hottest functions\n"
                "sidelight report out\n"
                "# Where each thread spent its time, waiting included\n"
                "sidelight report out --view wall --threads -o wall.svg\n"
                "# All ranks of a job, side by side, after the first minute\n"
                "sidelight report out/812 --group-by rank --from 60 -o ranks.svg\n"
                "# Who calls the hot functions, and the cost of each library\n"
                "sidelight report out --callers\n"
                "sidelight report out --by library\n"
                "# What held the memory at its highest\n"
                "sidelight report out --view peak\n"
                "# For go tool pprof\n"
                "sidelight report profile.slr -o profile.pb.gz\n",
    .options =
        (const struct option_spec *const[]){
            &option_report_output,  &option_format,      &option_view,
            &option_counts,         &option_where,       &option_group_by,
            &option_from,           &option_to,          &option_callers,
            &option_callees,        &option_by,          &option_sort,
            &option_limit,          &option_min_percent, &option_threads,
            &option_process_frames, &option_function,    &option_nolineno,
            &option_full_filenames, &option_no_source,   NULL},
    .run = run_report,
};
