#include "cli/sampling_options.h"

#include <errno.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "target/command_line.h"

enum {
    DEFAULT_RATE = 100,
    HIGHEST_RATE = 1000000,
    LABEL_LIMIT = 64
};

const struct option_spec option_pid = {"pid", 'p', "PID", "A running process; may be repeated",
                                       NULL};
const struct option_spec option_rate = {"rate", 'r', "HZ", "Samples a second; 100 by default",
                                        NULL};
const struct option_spec option_subprocesses = {"subprocesses", 's', NULL,
                                                "Include every process below the target", NULL};
const struct option_spec option_gil = {"gil", 'g', NULL, "Count only threads that hold the GIL",
                                       NULL};
const struct option_spec option_idle = {"idle", 'i', NULL, "Count waiting threads too", NULL};
const struct option_spec option_async = {
    "async", 0, NULL, "Include asyncio tasks and what they await (Python 3.11 and later)", NULL};
const struct option_spec option_engine = {"engine", 0, "ENGINE", "How to take stacks", engine_name};
const struct option_spec option_label = {"label", 0, "KEY=VALUE",
                                         "Label the recording; may be repeated", NULL};
const struct option_spec option_nonblocking = {
    "nonblocking", 0, NULL, "Never stop the job with ptrace; neither engine does", NULL};
const struct option_spec option_native = {"native", 'n', NULL, NULL, NULL};
/* py-spy's. We always check that a frame's code is a code object. */
const struct option_spec option_type_check = {"type-check", 0, NULL, NULL, NULL};

static bool add_pid(struct sampling *sampling, const char *text, struct error *error)
{
    char *end = NULL;
    long pid = strtol(text, &end, text_starts_with(text, "0x") ? 16 : 10);
    if (*end || pid <= 0 || pid > INT_MAX)
        return error_set(error, "--pid cannot be \"%s\"; give one process id, such as 1234", text);
    VECTOR_PUSH(&sampling->pids, (pid_t)pid);
    return true;
}

static bool add_label(struct sampling *sampling, const char *text, struct error *error)
{
    static const char *const reserved[] = {LABEL_PID, LABEL_PROCESS, LABEL_TID, LABEL_THREAD_ID,
                                           LABEL_THREAD};
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return error_set(error, "--label cannot be \"%s\"; write KEY=VALUE", text);
    if (sampling->labels.count == LABEL_LIMIT)
        return error_set(error, "there are too many labels; give at most %d", LABEL_LIMIT);
    char *key = heap_format("%.*s", (int)(equals - text), text);
    VECTOR_PUSH(&sampling->labels, (struct journal_label){key, equals + 1});
    for (size_t i = 0; i < ARRAY_LENGTH(reserved); i++)
        if (strcmp(key, reserved[i]) == 0)
            return error_set(error, "--label cannot set %s, which we measure; use another key",
                             key);
    return true;
}

static bool parse_target(struct sampling *sampling, const struct arguments *arguments,
                         struct error *error)
{
    const struct command *command = arguments->command;
    char **operands = arguments->operands.count ? arguments->operands.items : NULL;
    /* py-spy passes over a program if there is a pid too. */
    if (operands && sampling->pids.count && !sampling->as_py_spy && command->takes_program)
        return error_set(error, "%s was given both --pid and the command \"%s\"; give one of them",
                         command->name, operands[0]);
    if (operands && !command->takes_program)
        return error_set(error, "%s does not take \"%s\"; name a process with -p PID",
                         command->name, operands[0]);
    if (!operands && !sampling->pids.count)
        return error_set(error, "%s needs a target; write `sidelight %s %s`", command->name,
                         command->name, command->usage);
    sampling->program = sampling->pids.count ? NULL : operands;
    return true;
}

static char *make_title(const struct sampling *sampling)
{
    if (!sampling->program) {
        struct error ignored;
        SCOPED(process_deinit) struct process process;
        return process_init(&process, sampling->pids.items[0], &ignored) ? command_line_of(&process)
                                                                         : heap_copy_string("");
    }
    return command_line_from_words(sampling->program);
}

bool sampling_parse(struct sampling *sampling, const struct arguments *arguments,
                    struct error *error)
{
    *sampling = (struct sampling){.as_py_spy = arguments->as_py_spy};
    VECTOR_EACH (given, &arguments->options)
        if ((given->spec == &option_pid && !add_pid(sampling, given->value, error)) ||
            (given->spec == &option_label && !add_label(sampling, given->value, error)))
            return false;
    if (arguments_count(arguments, &option_native))
        return error_set(error, "this release does not sample native frames; leave out --native");

    struct recorder_options *options = &sampling->recorder;
    size_t engine = ENGINE_AUTO;
    options->heading.rate = DEFAULT_RATE;
    if (!arguments_number(arguments, &option_rate, 0.01, HIGHEST_RATE, &options->heading.rate,
                          error) ||
        !arguments_choice(arguments, &option_engine, &engine, error) ||
        !parse_target(sampling, arguments, error))
        return false;
    options->engine = (enum engine)engine;
    options->subprocesses = arguments_count(arguments, &option_subprocesses);
    options->tasks = arguments_count(arguments, &option_async);
    options->heading.waiting = options->tasks || arguments_count(arguments, &option_idle);
    options->heading.attached = !sampling->program;
    options->heading.labels = sampling->labels.items;
    options->heading.label_count = sampling->labels.count;
    options->heading.title = sampling->title = make_title(sampling);
    sampling->gil_only = arguments_count(arguments, &option_gil);
    return true;
}

void sampling_deinit(struct sampling *sampling)
{
    VECTOR_EACH (label, &sampling->labels)
        free((char *)label->key);
    VECTOR_DEINIT(&sampling->labels);
    VECTOR_DEINIT(&sampling->pids);
    free(sampling->title);
}

struct view sampling_view(const struct sampling *sampling)
{
    return (struct view){(sampling->recorder.heading.waiting ? 0 : SAMPLE_RUNNING) |
                         (sampling->gil_only ? SAMPLE_GIL : 0)};
}

const char *sampling_label(const struct sampling *sampling, const char *key)
{
    const char *value = NULL;
    VECTOR_EACH (label, &sampling->labels)
        if (strcmp(label->key, key) == 0)
            value = label->value;
    return value;
}

bool sampling_attach(const struct sampling *sampling, struct family *family, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    VECTOR_EACH (pid, &sampling->pids)
        if (!family_add(family, *pid, error))
            return false;
    return family_attach(family, error);
}

int sampling_failure(const struct sampling *sampling, const struct error *error)
{
    if (!sampling->as_py_spy)
        return message_failure(error);
    const char *words = "";
    if (error->number == EPERM)
        words = "Permission Denied: Try running again with elevated permissions: ";
    else if (error->number == ESRCH)
        words = "Failed to get process executable name. Check that the process is running. ";
    else if (error->number == ENOEXEC)
        words = "Failed to find python version from target process: ";
    SCOPED(buffer_deinit) struct buffer line = {0};
    text_add_printable(&line, error->message);
    fprintf(stderr, "Error: %s%s\n", words, buffer_string(&line));
    return EXIT_FAILED;
}
