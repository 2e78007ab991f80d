/* sidelight run: records a whole job, from its start to its end. */
#include <signal.h>

#include "base/scope.h"
#include "cli/job_folder.h"
#include "cli/message.h"

/* Tells the job where it is being recorded, so that our decorator starts no second recording. */
#define FOLDER_VARIABLE "SIDELIGHT_RUN_DIR"

/* Signals that ask the job to end do not end us: how it ends is what we are here to record. */
static bool follow_job(const struct job_folder *folder, struct session *session,
                       struct error *error)
{
    session->outlasts_disk = true;
    if (!job_folder_start(folder, session, error))
        return false;
    int signal = 0;
    while (session_wait(session, NO_DEADLINE, -1, &signal) != SESSION_OVER)
        continue;
    return session_finish(session, error);
}

static void claim_rings(void *context, pid_t job)
{
    (void)job;
    alloc_folder_claim(&((struct job_folder *)context)->alloc.folder);
}

static void record_job(void *context, const struct launch *launch)
{
    struct job_folder *folder = context;
    if (launch->start_failure || !launch->job) {
        job_folder_remove(folder);
        return;
    }
    struct error error;
    struct session *session = session_create(&folder->sampling, launch, &error);
    bool began = session != NULL;
    bool recorded = began && follow_job(folder, session, &error);
    /* There is one warning at most: for the first failure, or else for having seen nothing. */
    bool warned = launch->refused || (began && atomic_load(&session->has_lost_disk));
    if (!recorded && !warned)
        message_print("warning: %s", error.message);
    warned |= !recorded;
    bool found = !recorded || session_found_python(session, &error);
    job_folder_stop(folder, &session);
    if (!began) {
        job_folder_remove(folder);
        return;
    }
    /* After a failure, the memory and the disk that are left belong to the job. */
    if (!recorded && !folder->is_stuck)
        launch_await_end(launch);
    struct error failure;
    bool concluded = job_folder_conclude(folder, &failure);
    if (!warned && !(concluded && found))
        message_print("warning: %s", concluded ? error.message : failure.message);
    message_catch_up();
}

static void salvage(void *context)
{
    struct error error;
    if (!job_folder_salvage(context, &error))
        message_print("%s", error.message);
}

/* A write of ours that fails must not end the process that is to become or start the job. */
static bool prepare(struct job_folder *folder)
{
    static const int numbers[] = {SIGPIPE, SIGXFSZ};
    struct sigaction before[ARRAY_LENGTH(numbers)];
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = SIG_IGN}, &before[i]);
    struct error error;
    bool prepared =
        sampling_find(&folder->sampling) == EXIT_DONE && job_folder_create(folder, &error);
    if (!prepared)
        message_print("warning: the job runs unprofiled: %s", error.message);
    else
        alloc_options_prepare(&folder->alloc, &folder->sampling.recorder, folder->path);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        sigaction(numbers[i], &before[i], NULL);
    return prepared;
}

static int run_run(const struct arguments *arguments)
{
    SCOPED(job_folder_deinit) struct job_folder folder;
    struct error error;
    if (!job_folder_parse(&folder, arguments, &error))
        return message_usage(&error);
    char **program = folder.sampling.targets.program;
    if (!program) {
        message_print("run needs a command; write `sidelight run -- python job.py`, or use `watch` "
                      "for a job that is running");
        return EXIT_USAGE;
    }
    if (!prepare(&folder))
        return launch_unprofiled(program);
    if (folder.real_path)
        setenv(FOLDER_VARIABLE, folder.real_path, true);
    struct launch_options options = {.program = program,
                                     .captured_output = -1,
                                     .recording = recording_file_descriptor(folder.recording),
                                     .needs_no_streams = true,
                                     .salvage = salvage};
    if (folder.alloc.folder.path) {
        alloc_folder_export(&folder.alloc.folder);
        options.before_exec = claim_rings;
    }
    return launch_run(&options, record_job, &folder);
}

const struct command command_run = {
    .name = "run",
    .summary = "Run a job unchanged, and record all of its processes",
    .usage = "[OPTIONS] -- COMMAND",
    .description =
        "Runs the command and samples every thread of Python and Java below it,\n"
        "running or waiting; with BPF or perf, native and kernel frames and other\n"
        "programs too. DIR/profile.slr is written as the job goes, and DIR/report.html\n"
        "and DIR/summary.json when it ends.\n"
        "\n"
        "The job keeps its input, output and environment, and finds DIR in the variable\n"
        "SIDELIGHT_RUN_DIR. Signals are passed on to it, and its exit status is ours. If\n"
        "profiling fails, the job still runs.\n"
        "\n"
        "In DIR, %h is the host, %p our pid, %j the job, %r the rank and %t the time.\n",
    .examples = "# Profile a script\n"
                "sidelight run -- python job.py\n"
                "# With its allocations\n"
                "sidelight run --alloc -- python job.py\n"
                "# A folder for each rank of a Slurm job\n"
                "srun sidelight run -o out/%j/%r -- python train.py\n",
    .options = (const struct option_spec *const[]){JOB_FOLDER_OPTIONS, NULL},
    .takes_program = true,
    .run = run_run,
};
