/* sidelight report: shows or converts a recording. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/render.h"
#include "profile/slr_format.h"

static const struct option_spec option_file = {
    "output", 'o', "FILE", "Where to write; - is standard output, the default", NULL};
static const struct option_spec option_view = {"view", 0, "VIEW",
                                               "Which samples count; cpu by default", view_choice};
static const struct option_spec option_process_frames = {
    "subprocesses", 's', NULL, "Put each process's stacks under its own frame", NULL};

static bool check_operands(const struct arguments *arguments, struct error *error)
{
    if (!arguments->operands.count)
        return error_set(error, "report needs a recording; give a .slr file, or a folder that "
                                "`sidelight run` made");
    if (arguments->operands.count > 1)
        return error_set(error, "report reads one recording and was given %zu; give one at a time",
                         arguments->operands.count);
    return true;
}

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

static bool parse_request(const struct arguments *arguments, const char *path,
                          struct render_request *request, struct error *error)
{
    size_t view = 0;
    if (!check_operands(arguments, error) ||
        !arguments_choice(arguments, &option_view, &view, error) ||
        !render_parse_options(arguments, &request->options, error))
        return false;
    request->options.view = view_at(view);
    request->options.processes = arguments_count(arguments, &option_process_frames);
    return choose_format(arguments, path, &request->format, error);
}

/* Some formats read the recording more than once, which a pipe does not allow. */
static bool make_seekable(int *descriptor, const char *name, struct error *error)
{
    if (lseek(*descriptor, 0, SEEK_CUR) >= 0)
        return true;
    SCOPED_CLOSE int source = *descriptor;
    *descriptor = output_open_scratch("-", error);
    if (*descriptor < 0)
        return false;
    char piece[32 * KIB];
    for (bool first = true;; first = false) {
        ssize_t got = file_read(source, piece, sizeof piece);
        if (got < 0)
            return error_set_errno(error, errno, "cannot read %s", name);
        if (!file_write(*descriptor, piece, (size_t)got)) {
            error_set_errno(error, errno, "cannot keep a copy of %s", name);
            return error_advise(error, "set TMPDIR to a folder with room");
        }
        /* The reader refuses what is no recording, so there is no need to wait for its end. */
        if ((size_t)got < sizeof piece || (first && memcmp(piece, SLR_MAGIC, SLR_MAGIC_SIZE) != 0))
            return true;
    }
}

static char *name_input(const char *operand)
{
    struct stat status;
    if (strcmp(operand, "-") == 0)
        return heap_copy_string("standard input");
    if (stat(operand, &status) == 0 && S_ISDIR(status.st_mode))
        return heap_format("%s%sprofile.slr", operand, text_ends_with(operand, "/") ? "" : "/");
    return heap_copy_string(operand);
}

static bool open_input(const char *operand, const char *name, int *descriptor, struct error *error)
{
    *descriptor = strcmp(operand, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                            : open(name, O_RDONLY | O_CLOEXEC);
    if (*descriptor >= 0)
        return make_seekable(descriptor, name, error);
    error_set_errno(error, errno, "cannot read %s", name);
    if (error->number == EACCES)
        return error_advise(error, "run this as the user who made the recording");
    return error_advise(error, "give a .slr file, or a folder that `sidelight run` made");
}

static bool check_distinct(int input, const char *path, struct error *error)
{
    struct stat from;
    struct stat to;
    int found = strcmp(path, "-") == 0 ? fstat(STDOUT_FILENO, &to) : stat(path, &to);
    if (found != 0 || fstat(input, &from) != 0 || !S_ISREG(from.st_mode) ||
        from.st_dev != to.st_dev || from.st_ino != to.st_ino)
        return true;
    error_set(error, "cannot write %s: it is the recording being read", path);
    return error_advise(error, "choose another path with -o");
}

static int run_report(const struct arguments *arguments)
{
    const char *path = arguments_value(arguments, &option_file);
    path = path ? path : "-";
    struct error error;
    struct render_request request = {0};
    if (!parse_request(arguments, path, &request, &error))
        return message_usage(&error);

    SCOPED_FREE char *name = name_input(arguments->operands.items[0]);
    SCOPED_CLOSE int input = -1;
    if (!open_input(arguments->operands.items[0], name, &input, &error))
        return message_failure(&error);
    if (!check_distinct(input, path, &error))
        return message_usage(&error);
    SCOPED(output_deinit) struct output output = {0};
    if (!output_open(&output, path, &error))
        return message_failure(&error);
    if (!render_check_output(request.format, &output, &error))
        return message_usage(&error);

    struct render_totals totals;
    if (!render_recording(input, name, &request, &output, &totals, &error))
        return message_failure(&error);
    if (totals.torn)
        message_print("warning: %s is cut off or damaged; this covers the part before that", name);
    if (!totals.samples && request.format != &format_text && request.format != &format_slr)
        message_print("warning: %s has no samples %s", name, view_meaning(request.options.view));
    return EXIT_DONE;
}

const struct command command_report = {
    .name = "report",
    .summary = "Show a recording, or convert it to another format",
    .usage = "FILE-OR-DIR [-o FILE] [-f FORMAT] [--view VIEW]",
    .description =
        "Reads a .slr file, the profile.slr in a folder, or standard input (-), and prints\n"
        "a summary. The recording may be torn, or still growing.\n"
        "\n"
        "Without -f, the name after -o decides the format: .html, .svg (flamegraph), .txt,\n"
        ".folded or .collapsed (raw), .speedscope.json, .trace.json (chrometrace), .json\n"
        "(the summary), .pb.gz or .pprof, and .slr.\n"
        "\n"
        "The cpu view counts samples on a CPU, wall those running or waiting, and gil\n"
        "those holding the GIL.\n",
    .examples = "# How the job ended, and its hottest functions\n"
                "sidelight report out\n"
                "# Where each thread spent its time, waiting included\n"
                "sidelight report out --view wall --threads -o wall.svg\n"
                "# For go tool pprof\n"
                "sidelight report profile.slr -o profile.pb.gz\n",
    .options = (const struct option_spec *const[]){&option_file, &option_format, &option_view,
                                                   &option_threads, &option_process_frames,
                                                   &option_function, &option_nolineno,
                                                   &option_full_filenames, &option_no_source, NULL},
    .run = run_report,
};
