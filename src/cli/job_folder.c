#include "cli/job_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/launch/bystander.h"
#include "cli/message.h"
#include "cli/output_name.h"
#include "formats/verdict.h"

const struct option_spec option_folder = {
    "output", 'o', "DIR",
    "Where to write; by default a new folder named after the job and the time", NULL};

const struct option_spec option_max_size = {
    "max-size", 0, "SIZE",
    "Keep the recording within this, such as 100M: totals, and as much recent detail as fits",
    NULL};

const struct option_spec option_termination_log = {
    "termination-log", 0, "PATH",
    "Keep the verdict here while memory is low; by default " TERMINATION_LOG_DEFAULT, NULL};

const struct option_spec option_title = {"title", 0, "TEXT",
                                         "Head the reports with this, not the command line", NULL};

#define RECORDING_NAME "profile.slr"
#define VERDICT_NAME "verdict.txt"

/* The summary comes last, so whoever waits for it finds the rest there too. */
static const struct {
    const char *name;
    const struct format *format;
} reports[] = {{"report.html", &format_html}, {"summary.json", &format_json}};

bool job_folder_parse(struct job_folder *folder, const struct arguments *arguments,
                      struct error *error)
{
    *folder = (struct job_folder){.descriptor = -1};
    if (!sampling_parse(&folder->sampling, arguments, error) ||
        !alloc_options_parse(&folder->alloc, &folder->sampling.recorder, arguments, error))
        return false;
    const char *pattern = folder->pattern = arguments_value(arguments, &option_folder);
    if (pattern && (!*pattern || strcmp(pattern, "-") == 0))
        return error_set(error,
                         "%s writes a folder, so -o cannot be \"%s\"; name one, or use "
                         "`record -o -`",
                         arguments->command->name, pattern);
    if (!arguments_size(arguments, &option_max_size, SMALLEST_MAX_SIZE, &folder->max_size, error))
        return false;
    struct recorder_options *options = &folder->sampling.recorder;
    const char *title = arguments_value(arguments, &option_title);
    if (title && *title) {
        free(folder->sampling.title);
        options->heading.title = folder->sampling.title = heap_copy_string(title);
    }
    options->subprocesses = options->heading.waiting = true;
    options->wishes.native_if_free = options->wishes.kernel_if_free = true;
    options->wishes.keeps_time = options->keeps_current = true;
    options->memory = true;
    const char *log = arguments_value(arguments, &option_termination_log);
    if (!log && access(TERMINATION_LOG_DEFAULT, W_OK) == 0)
        log = TERMINATION_LOG_DEFAULT;
    options->termination_log.path = log && *log ? log : NULL;
    options->keeps_source = !arguments_count(arguments, &option_no_source);
    return true;
}

void job_folder_deinit(struct job_folder *folder)
{
    sampling_deinit(&folder->sampling);
    alloc_folder_deinit(&folder->alloc.folder);
    free(folder->path);
    free(folder->recording_path);
    if (folder->is_stuck)
        return;
    recording_file_destroy(&folder->recording);
    scope_close(&folder->descriptor);
    place_deinit(&folder->log);
    free(folder->real_path);
}

bool job_folder_check(const struct job_folder *folder, struct error *error)
{
    /* What decides is the deepest folder that exists, above any placeholder. */
    const char *pattern = folder->pattern ? folder->pattern : "%t";
    SCOPED_FREE char *path = heap_format("%s%s/", *pattern == '/' ? "" : "./", pattern);
    path[strcspn(path, "%")] = '\0';
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0)
            return true;
        if (errno != ENOENT)
            return output_error(error, errno, path);
    }
    return true;
}

/* Jobs that start together, such as the ranks of one step, each get their own. */
static bool make_default_folder(struct job_folder *folder, struct error *error)
{
    SCOPED_FREE char *job = output_name_of_job(&folder->sampling);
    SCOPED_FREE char *time = output_name_expand("%t", &folder->sampling);
    folder->path = heap_format("%s-%s", job, time);
    for (int number = 2; mkdir(folder->path, 0777) != 0; number++) {
        if (errno != EEXIST)
            return output_error(error, errno, folder->path);
        free(folder->path);
        folder->path = heap_format("%s-%s-%d", job, time, number);
    }
    folder->is_new = true;
    return true;
}

static void remove_if_new(const struct job_folder *folder)
{
    struct error ignored;
    SCOPED(place_deinit) struct place place = {0};
    if (folder->is_new && folder->real_path && place_find(&place, folder->real_path, &ignored))
        unlinkat(place.folder, place.name, AT_REMOVEDIR);
}

/* Before a launched job can put anything in its way. A failure shows when it is written. */
static void find_termination_log(struct job_folder *folder)
{
    struct termination_log *log = &folder->sampling.recorder.termination_log;
    struct error ignored;
    if (log->path && place_find(&folder->log, log->path, &ignored))
        log->place = &folder->log;
}

bool job_folder_create(struct job_folder *folder, struct error *error)
{
    if (folder->pattern) {
        folder->path = output_name_expand(folder->pattern, &folder->sampling);
        folder->is_new = access(folder->path, F_OK) != 0;
    }
    if (!folder->pattern && !make_default_folder(folder, error))
        return false;
    folder->descriptor = output_open_folder(folder->path, error);
    if (folder->descriptor < 0)
        return false;
    folder->real_path = realpath(folder->path, NULL);
    folder->recording_path = heap_format("%s/" RECORDING_NAME, folder->path);
    folder->recording = recording_file_create(&(struct place){folder->descriptor, RECORDING_NAME},
                                              folder->recording_path, folder->max_size, error);
    if (!folder->recording) {
        remove_if_new(folder);
        return false;
    }
    if (recording_file_takes_memory(folder->recording))
        message_print(
            "warning: %s is on tmpfs, where the recording counts against this container's "
            "memory; choose a disk with -o%s",
            folder->path, folder->max_size ? "" : ", or bound it with --max-size");
    /* Reports of an earlier run would pass for this one's, should we be killed. */
    for (size_t i = 0; i < ARRAY_LENGTH(reports); i++)
        unlinkat(folder->descriptor, reports[i].name, 0);
    unlinkat(folder->descriptor, VERDICT_NAME, 0);
    find_termination_log(folder);
    return true;
}

int job_folder_open(const struct job_folder *folder)
{
    struct stat status;
    struct error ignored;
    bool is_gone = fstat(folder->descriptor, &status) != 0 || !status.st_nlink;
    int successor = is_gone && folder->real_path
                        ? place_open_folder(folder->real_path, PLACE_WITHOUT_LINKS, &ignored)
                        : -1;
    return successor >= 0 ? successor : fcntl(folder->descriptor, F_DUPFD_CLOEXEC, 0);
}

static bool open_file(const struct job_folder *folder, const char *name, struct output *output,
                      struct error *error)
{
    SCOPED_CLOSE int descriptor = job_folder_open(folder);
    return output_open_in(output, descriptor, folder->path, name, error);
}

void job_folder_remove(const struct job_folder *folder)
{
    /* Another run may have moved ours aside, and taken its name. */
    struct stat ours;
    struct stat named;
    if (fstat(*recording_file_descriptor(folder->recording), &ours) == 0 &&
        fstatat(folder->descriptor, RECORDING_NAME, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
        named.st_ino == ours.st_ino)
        unlinkat(folder->descriptor, RECORDING_NAME, 0);
    remove_if_new(folder);
}

static bool keep_verdict(const void *folder, const char *verdict)
{
    struct error ignored; /* The verdict has been printed, and is in the recording. */
    SCOPED(output_deinit) struct output output = {0};
    if (!open_file(folder, VERDICT_NAME, &output, &ignored))
        return false;
    fprintf(output.stream, "%s%s", verdict, text_ends_with(verdict, "\n") ? "" : "\n");
    return output_commit(&output, &ignored);
}

bool job_folder_start(const struct job_folder *folder, struct session *session, struct error *error)
{
    bystander_avoid_oom_killer();
    session->keep_verdict = keep_verdict;
    session->verdict_keeper = folder;
    session->recorder.options.termination_log = folder->sampling.recorder.termination_log;
    return session_start_into(session, recording_file_destination(folder->recording),
                              folder->recording_path, error);
}

bool job_folder_report(const struct job_folder *folder, struct error *error)
{
    SCOPED_CLOSE int recording = recording_file_read(folder->recording, error);
    if (recording < 0)
        return false;
    struct render_totals totals = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(reports); i++) {
        SCOPED(output_deinit) struct output output = {0};
        struct render_request request = {
            reports[i].format, {.view = VIEW_CPU}, .expects_tear = true};
        if (!open_file(folder, reports[i].name, &output, error) ||
            !render_recording(recording, folder->recording_path, &request, &output, &totals, error))
            return false;
    }
    message_print("%s/report.html shows %" PRIu64 " %s; %" PRIu64 " were lost", folder->path,
                  totals.samples, totals.counted, totals.lost);
    malloc_trim(0);
    return true;
}

void job_folder_stop(struct job_folder *folder, struct session **session)
{
    session_destroy(session);
    folder->is_stuck = *session != NULL;
    alloc_folder_deinit(&folder->alloc.folder);
    recording_file_finish(folder->recording);
    malloc_trim(0);
}

bool job_folder_conclude(const struct job_folder *folder, struct error *error)
{
    uint64_t peak = recording_file_peak(folder->recording);
    if (peak > folder->max_size)
        message_print("warning: the recording reached %" PRIu64 "K, since the job's stacks of one "
                      "moment take most of --max-size; give at least %" PRIu64 "K",
                      peak / KIB, 2 * peak / KIB);
    bystander_face_oom_killer();
    return job_folder_report(folder, error);
}

static bool tell_inferred_kill(const struct job_folder *folder, struct error *error)
{
    SCOPED_CLOSE int recording = recording_file_read(folder->recording, error);
    if (recording < 0)
        return false;
    struct recording_input input = {folder->recording_path, recording};
    const struct inputs inputs = {{&input, 1}, folder->recording_path};
    const struct filter everything = {0};
    SCOPED(rendering_deinit) struct rendering rendering;
    rendering_init(&rendering, &inputs, &everything);
    rendering.expects_tear = true;
    if (!rendering_load(&rendering, false, error))
        return false;
    const struct memory_summary *memory = &rendering.recording.aggregate.summary.memory;
    const struct oom_case *last =
        memory->kills.count ? &memory->kills.items[memory->kills.count - 1] : NULL;
    if (!last || !last->is_inferred)
        return true;
    SCOPED(buffer_deinit) struct buffer text = {0};
    verdict_add(&text, last, true);
    buffer_add_byte(&text, '\n');
    verdict_add_details(&text, last);
    session_print_verdict(buffer_string(&text));
    keep_verdict(folder, buffer_string(&text));
    return true;
}

/* The verdict comes first, since there may not be memory enough for the rest. */
bool job_folder_salvage(const struct job_folder *folder, struct error *error)
{
    return tell_inferred_kill(folder, error) && job_folder_report(folder, error);
}
