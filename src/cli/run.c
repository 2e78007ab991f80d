/* sidelight run: records a whole job, from its start to its end. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/output_name.h"
#include "cli/render.h"
#include "cli/session.h"

static const struct option_spec option_folder = {
    "output", 'o', "DIR",
    "Where to write; by default a new folder named after the job and the time", NULL};

static const struct {
    const char *name;
    const struct format *format;
} reports[] = {{"report.html", &format_html}, {"summary.json", &format_json}};

struct run {
    struct sampling sampling;
    char *folder;
    bool folder_is_new;
    char *recording_path;
    int recording;
};

static void run_deinit(struct run *run)
{
    sampling_deinit(&run->sampling);
    free(run->folder);
    free(run->recording_path);
    scope_close(&run->recording);
}

/* Jobs that start together, such as the ranks of one step, each get their own. */
static bool make_default_folder(struct run *run, struct error *error)
{
    SCOPED_FREE char *job = output_name_of_job(&run->sampling);
    SCOPED_FREE char *time = output_name_expand("%t", &run->sampling);
    run->folder = heap_format("%s-%s", job, time);
    for (int number = 2; mkdir(run->folder, 0777) != 0; number++) {
        if (errno != EEXIST)
            return output_error(error, errno, run->folder);
        free(run->folder);
        run->folder = heap_format("%s-%s-%d", job, time, number);
    }
    run->folder_is_new = true;
    return true;
}

static bool prepare_folder(struct run *run, const char *pattern, struct error *error)
{
    if (pattern) {
        run->folder = output_name_expand(pattern, &run->sampling);
        run->folder_is_new = access(run->folder, F_OK) != 0;
    }
    if (!(pattern ? output_make_folder(run->folder, error) : make_default_folder(run, error)))
        return false;
    run->recording_path = heap_format("%s/profile.slr", run->folder);
    run->recording = output_create_recording(run->recording_path, error);
    if (run->recording < 0)
        return false;
    /* Reports of an earlier run would pass for this one's, should we be killed. */
    for (size_t i = 0; i < ARRAY_LENGTH(reports); i++) {
        SCOPED_FREE char *path = heap_format("%s/%s", run->folder, reports[i].name);
        unlink(path);
    }
    return true;
}

static bool write_reports(const struct run *run, struct render_totals *totals, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(reports); i++) {
        SCOPED_FREE char *path = heap_format("%s/%s", run->folder, reports[i].name);
        SCOPED(output_deinit) struct output output = {0};
        struct render_request request = {
            reports[i].format, {.view = VIEW_CPU}, .expects_tear = true};
        if (!output_open(&output, path, error) ||
            !render_recording(run->recording, run->recording_path, &request, &output, totals,
                              error))
            return false;
    }
    return true;
}

/* Signals that ask the job to end do not end us: how it ends is what we are here to record. */
static bool follow_job(const struct run *run, struct session *session, struct error *error)
{
    if (!session_start_file(session, run->recording, run->recording_path, error))
        return false;
    int signal = 0;
    while (session_wait(session, NO_DEADLINE, -1, &signal) != SESSION_OVER)
        continue;
    return session_finish(session, error);
}

static void record_job(void *context, const struct launch *launch)
{
    struct run *run = context;
    if (launch->start_failure || !launch->job) {
        unlink(run->recording_path);
        if (run->folder_is_new)
            rmdir(run->folder);
        return;
    }
    struct error error;
    SCOPED(session_destroy)
    struct session *session = session_create(&run->sampling, launch, &error);
    bool recorded = session && follow_job(run, session, &error);
    if (!recorded || !session_found_python(session, &error))
        message_print("warning: %s", error.message);

    /* The reports can then use the memory that sampling had. */
    session_destroy(&session);
    malloc_trim(0);
    struct render_totals totals;
    if (write_reports(run, &totals, &error))
        message_print("%s/report.html shows %llu samples on a CPU; %llu were lost", run->folder,
                      (unsigned long long)totals.samples, (unsigned long long)totals.lost);
    else if (recorded)
        message_print("warning: %s", error.message);
}

static int run_run(const struct arguments *arguments)
{
    SCOPED(run_deinit) struct run run = {.recording = -1};
    struct error error;
    if (!sampling_parse(&run.sampling, arguments, &error))
        return message_usage(&error);
    if (!run.sampling.targets.program) {
        message_print(
            "run needs a command; write `sidelight run -- python job.py`, or use `record` "
            "for a job that is running");
        return EXIT_USAGE;
    }
    const char *pattern = arguments_value(arguments, &option_folder);
    if (pattern && (!*pattern || strcmp(pattern, "-") == 0)) {
        message_print("run writes a folder, so -o cannot be \"%s\"; name one, or use `record -o -`",
                      pattern);
        return EXIT_USAGE;
    }
    run.sampling.recorder.subprocesses = run.sampling.recorder.heading.waiting = true;
    struct engine_wishes *wishes = &run.sampling.recorder.wishes;
    wishes->native_if_free = wishes->kernel_if_free = wishes->keeps_time = true;
    run.sampling.recorder.keeps_source = !arguments_count(arguments, &option_no_source);

    if (sampling_find(&run.sampling) != EXIT_DONE || !prepare_folder(&run, pattern, &error)) {
        message_print("warning: the job runs unprofiled: %s", error.message);
        return launch_unprofiled(run.sampling.targets.program);
    }
    struct launch_options options = {.program = run.sampling.targets.program,
                                     .captured_output = -1};
    return launch_run(&options, record_job, &run);
}

const struct command command_run = {
    .name = "run",
    .summary = "Run a job unchanged, and record all of its processes",
    .usage = "[OPTIONS] -- COMMAND",
    .description = "Runs the command and samples every thread of every Python process below it,\n"
                   "running or waiting; with BPF or perf, native and kernel frames and other\n"
                   "programs too. DIR/profile.slr is written as the job goes, and DIR/report.html\n"
                   "and DIR/summary.json when it ends.\n"
                   "\n"
                   "The job keeps its input, output and environment. Signals are passed on to it,\n"
                   "and its exit status is ours. If profiling fails, the job still runs.\n"
                   "\n"
                   "In DIR, %h is the host, %p our pid, %j the job, %r the rank and %t the time.\n",
    .examples = "# Profile a script\n"
                "sidelight run -- python job.py\n"
                "# A folder for each rank of a Slurm job\n"
                "srun sidelight run -o out/%j/%r -- python train.py\n",
    .options = (const struct option_spec *const[]){&option_folder, &option_no_source, &option_rate,
                                                   &option_async, &option_engine, &option_label,
                                                   &option_nonblocking, &option_native,
                                                   &option_kernel, &option_sampled_event,
                                                   &option_period, &option_plumbing, NULL},
    .takes_program = true,
    .run = run_run,
};
