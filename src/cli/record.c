/* sidelight record: samples into one file, as py-spy's does. */
#include "cli/record.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/output_name.h"
#include "cli/py_spy_messages.h"
#include "cli/session.h"
#include "cli/slurm/slurm.h"

#define PROGRESS_INTERVAL (250 * MILLISECOND)
#define LONGEST_DURATION_SECONDS 1e9

const struct option_spec option_record_output = {
    "output", 'o', "FILE",
    "Where to write; - is standard output. By default, named after the target and the time", NULL};
static const struct option_spec option_duration = {
    "duration", 'd', "SECONDS", "Stop after this long; unlimited by default", NULL};
/* py-spy's hidden ones. */
static const struct option_spec option_capture = {"capture", 0, NULL, NULL, NULL};
static const struct option_spec option_hide_progress = {"hideprogress", 0, NULL, NULL, NULL};

struct record {
    struct sampling sampling;
    struct render_request request;
    char *path;
    bool shows_progress;
    bool speaks_as_py_spy;
    struct output output; /* Not for a .slr file, which is `recording` itself. */
    int recording;
};

static void record_deinit(struct record *record)
{
    sampling_deinit(&record->sampling);
    output_deinit(&record->output);
    scope_close(&record->recording);
    free(record->path);
}

char *record_default_path(const char *name, const struct format *format)
{
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    char zone[8];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", localtime_r(&now, &local));
    strftime(zone, sizeof zone, "%z", &local);
    SCOPED_FREE char *offset =
        local.tm_gmtoff ? heap_format("%.3s:%s", zone, zone + 3) : heap_copy_string("Z");
    return heap_format("%s-%s%s.%s", name, stamp, offset, format->extension);
}

static char *default_path(const struct record *record)
{
    const struct sampling *sampling = &record->sampling;
    SCOPED_FREE char *name = sampling->targets.program
                                 ? heap_copy_string(text_base_name(sampling->targets.program[0]))
                                 : output_name_of_job(sampling);
    return record_default_path(name, record->request.format);
}

static bool choose_format(struct render_request *request, const struct arguments *arguments,
                          struct error *error)
{
    const char *pattern = arguments_value(arguments, &option_record_output);
    /* py-spy's callers may name any file, and still expect its default format. */
    const struct format *implied =
        pattern && !arguments->as_py_spy ? format_by_extension(pattern) : NULL;
    size_t chosen = SIZE_MAX;
    if (!arguments_choice(arguments, &option_format, &chosen, error))
        return false;
    request->format = chosen != SIZE_MAX ? format_at(chosen)
                      : implied          ? implied
                                         : &format_flamegraph;
    return true;
}

/* The output's name may depend on the target, but a folder that cannot be written need not wait. */
static int find_target(struct record *record, const struct arguments *arguments)
{
    struct sampling *sampling = &record->sampling;
    const char *pattern = arguments_value(arguments, &option_record_output);
    struct error error;
    if (sampling->targets.waits && !output_name_check_folder(pattern ? pattern : "%t", &error))
        return sampling_failure(sampling, &error);
    int status = sampling_find(sampling);
    if (status != EXIT_DONE)
        return status;
    record->request.options.processes = sampling_has_several(sampling);
    record->path = !pattern               ? default_path(record)
                   : arguments->as_py_spy ? heap_copy_string(pattern)
                                          : output_name_expand(pattern, sampling);
    record->speaks_as_py_spy = arguments->as_py_spy && strcmp(record->path, "-") != 0;
    return EXIT_DONE;
}

bool record_parse(struct sampling *sampling, struct render_request *request,
                  const struct arguments *arguments, struct error *error)
{
    struct format_options *options = &request->options;
    if (!sampling_parse(sampling, arguments, error) ||
        !render_parse_options(arguments, options, error) ||
        !choose_format(request, arguments, error))
        return false;
    options->view = sampling_view(sampling);
    request->expects_tear = true;
    const struct format *format = request->format;
    sampling->recorder.keeps_source =
        !options->omits_source && (format == &format_slr || format == &format_html);

    const char *limit = arguments_value(arguments, &option_duration);
    double seconds = 0;
    if (limit && strcmp(limit, "unlimited") != 0 &&
        !arguments_number(arguments, &option_duration, 0.001, LONGEST_DURATION_SECONDS, &seconds,
                          error))
        return false;
    sampling->recorder.duration = (uint64_t)(seconds * (double)SECOND);
    return true;
}

static bool open_output(struct record *record, struct error *error)
{
    const struct format *format = record->request.format;
    if (format == &format_slr) {
        record->recording = output_create_recording(record->path, "", 0, error);
        if (record->recording >= 0 && isatty(record->recording))
            return error_set(error,
                             "a recording is binary, and this is a terminal; name a file with -o");
    } else if (output_open(&record->output, record->path, error) &&
               render_check_output(format, &record->output, error)) {
        record->recording = output_open_scratch(record->path, error);
    }
    return record->recording >= 0;
}

static void show_progress(struct session *session)
{
    const struct recorder *recorder = &session->recorder;
    SCOPED_FREE char *limit =
        recorder->options.duration
            ? heap_format(" of %.1f", clock_seconds(recorder->options.duration))
            : heap_copy_string("");
    message_progress(
        "Sampling: %.1f%s s, %" PRIu64 " samples, %" PRIu64 " lost. Ctrl-C stops and writes.",
        clock_seconds(clock_now() - session->began), limit, (uint64_t)atomic_load(&recorder->kept),
        (uint64_t)atomic_load(&recorder->lost));
}

/* Returns the signal that ended it, or 0. */
static int wait_for_end(const struct record *record, struct session *session)
{
    bool progress = record->shows_progress && isatty(STDERR_FILENO);
    for (;;) {
        int signal = 0;
        if (session_wait(session, progress ? PROGRESS_INTERVAL : NO_DEADLINE, -1, &signal) ==
            SESSION_OVER)
            return 0;
        if (session_is_farewell(signal))
            return signal;
        if (signal == SIGTSTP)
            raise(SIGSTOP);
        if (progress)
            show_progress(session);
    }
}

static void announce(const struct record *record, const struct session *session,
                     const struct render_totals *totals, int signal)
{
    message_progress_end();
    if (record->speaks_as_py_spy)
        py_spy_say_written(record->request.format, record->path, totals, signal,
                           session->job_ended);
    else
        message_print("%swrote %s with %" PRIu64 " samples; %" PRIu64 " were lost",
                      session->job_ended && !session->launch ? "the target ended; " : "",
                      strcmp(record->path, "-") == 0 ? "standard output" : record->path,
                      totals->samples, totals->lost);
    if (!totals->samples && !record->sampling.recorder.heading.waiting)
        message_print("no thread was running; --idle shows where they wait");
    if (session->launch && !session->job_ended && !signal &&
        getppid() == session->launch->supervisor)
        message_print("waiting for the command to end");
}

/* Whatever goes wrong in sampling, what was gathered before it is written. */
static int sample_and_write(struct record *record, struct session *session)
{
    struct error error;
    if (!session_start_file(session, record->recording, record->path, &error))
        return sampling_failure(&record->sampling, &error);
    if (record->speaks_as_py_spy)
        py_spy_say_sampling(&record->sampling.recorder);
    int signal = wait_for_end(record, session);

    int status = EXIT_DONE;
    if (!session_finish(session, &error) || !session_found_python(session, &error))
        status = sampling_failure(&record->sampling, &error);
    struct render_totals totals = {atomic_load(&session->recorder.kept),
                                   atomic_load(&session->recorder.lost)};
    if (record->output.stream &&
        !render_recording(record->recording, record->path, &record->request, &record->output,
                          &totals, &error))
        return status == EXIT_DONE ? sampling_failure(&record->sampling, &error) : status;
    if (status == EXIT_DONE && !record->sampling.targets.is_gathered)
        announce(record, session, &totals, signal);
    return status;
}

static void record_launched(void *context, const struct launch *launch)
{
    struct record *record = context;
    struct error error;
    if (launch->start_failure || !launch->job)
        return;
    SCOPED(session_destroy)
    struct session *session = session_create(&record->sampling, launch, &error);
    if (session)
        sample_and_write(record, session);
    else
        sampling_failure(&record->sampling, &error);
}

static int record_here(const struct arguments *arguments)
{
    SCOPED(record_deinit) struct record record = {.recording = -1};
    struct error error;
    if (!record_parse(&record.sampling, &record.request, arguments, &error))
        return message_usage(&error);
    /* A launched job has the terminal, unless its output is captured. */
    record.shows_progress =
        !arguments_count(arguments, &option_hide_progress) &&
        (!record.sampling.targets.program || arguments_count(arguments, &option_capture));
    int status = find_target(&record, arguments);
    if (status != EXIT_DONE)
        return status;

    if (record.sampling.targets.program) {
        bool captures = arguments_count(arguments, &option_capture);
        SCOPED_CLOSE int captured = captures ? output_open_scratch("-", &error) : -1;
        if ((captures && captured < 0) || !sampling_check_engine(&record.sampling, &error) ||
            !open_output(&record, &error))
            return sampling_failure(&record.sampling, &error);
        return launch_run(&(struct launch_options){record.sampling.targets.program, true, captured,
                                                   .recording = &record.recording},
                          record_launched, &record);
    }
    SCOPED(session_destroy)
    struct session *session = session_create(&record.sampling, NULL, &error);
    if (!session || !open_output(&record, &error))
        return sampling_failure(&record.sampling, &error);
    return sample_and_write(&record, session);
}

static bool check_usage(const struct arguments *arguments, struct error *error)
{
    SCOPED(sampling_deinit) struct sampling sampling = {0};
    return record_parse(&sampling, &(struct render_request){0}, arguments, error);
}

static int run_record(const struct arguments *arguments)
{
    return slurm_dispatch(arguments,
                          (struct slurm_command){record_here, gather_record, check_usage});
}

const struct command command_record = {
    .name = "record",
    .summary = "Sample stacks into one file",
    .usage = "[OPTIONS] [TARGET | -- COMMAND]",
    .description =
        "Samples the threads that are on a CPU until the time is up, the target ends, or\n"
        "SIGINT or SIGTERM comes, and then writes the file. It takes py-spy's flags.\n"
        "\n"
        "Without -f, the name after -o decides the format, as for `sidelight report`; any\n"
        "other name gets an SVG flame graph. In it, %h is the host, %p the pid, %j the\n"
        "job, %r the rank and %t the time.\n"
        "\n"
        "A launched command is never killed: we wait for it, and exit with its status.\n",
    .examples = "# Half a minute of a running job, as a page to open in a browser\n"
                "sidelight record -p 1234 -d 30 -o profile.html\n"
                "# From a sidecar that starts before its Flyte task\n"
                "sidelight record --flyte --wait -o task.html\n"
                "# Every node of a Slurm job, from a login node\n"
                "sidelight record --slurm-job 812 -d 30 -o job.html\n"
                "# Where each thread of a program and its children runs or waits\n"
                "sidelight record -s -t --idle -o wall.svg -- python job.py\n"
                "# A recording, to convert later with `sidelight report`\n"
                "sidelight record -p 1234 --idle -o profile.slr\n",
    .options = (const struct option_spec *const[]){TARGET_OPTIONS,
                                                   &option_record_output,
                                                   &option_format,
                                                   &option_duration,
                                                   &option_rate,
                                                   &option_subprocesses,
                                                   &option_idle,
                                                   &option_async,
                                                   &option_gil,
                                                   &option_threads,
                                                   &option_function,
                                                   &option_nolineno,
                                                   &option_full_filenames,
                                                   &option_no_source,
                                                   &option_engine,
                                                   &option_label,
                                                   &option_nonblocking,
                                                   &option_native,
                                                   &option_kernel,
                                                   &option_sampled_event,
                                                   &option_period,
                                                   &option_plumbing,
                                                   &option_type_check,
                                                   &option_capture,
                                                   &option_hide_progress,
                                                   SLURM_OPTIONS,
                                                   &option_gathered,
                                                   NULL},
    .takes_program = true,
    .run = run_record,
};
