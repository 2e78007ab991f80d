#include "cli/sampling_options.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "target/command_line.h"

#define LONGEST_PERIOD 1e12

enum {
    DEFAULT_RATE = 100,
    HIGHEST_RATE = 1000000,
    LABEL_LIMIT = 64
};

const struct option_spec option_rate = {"rate", 'r', "HZ", "Samples a second; 100 by default",
                                        NULL};
const struct option_spec option_gil = {"gil", 'g', NULL, "Count only threads that hold the GIL",
                                       NULL};
const struct option_spec option_idle = {"idle", 'i', NULL, "Count waiting threads too", NULL};
const struct option_spec option_async = {
    "async", 0, NULL, "Include asyncio tasks and what they await (Python 3.11 and later)", NULL};
const struct option_spec option_engine = {"engine", 0, "ENGINE", "How to take stacks", engine_name};
const struct option_spec option_label = {"label", 0, "KEY=VALUE",
                                         "Label the recording; may be repeated", NULL};
const struct option_spec option_nonblocking = {"nonblocking", 0, NULL,
                                               "Never stop the job with ptrace", NULL};
const struct option_spec option_native = {
    "native", 'n', NULL, "Add native frames and threads; without BPF or perf, that takes ptrace",
    NULL};
const struct option_spec option_kernel = {"kernel", 0, NULL,
                                          "As --native, with the kernel's frames too", NULL};
const struct option_spec option_sampled_event = {
    "event", 'e', "EVENT[,EVENT]", "Sample these events instead of time; may be repeated",
    perf_event_name_at};
const struct option_spec option_period = {
    "period", 0, "COUNT", "With -e, a sample for every COUNT events, instead of at the rate", NULL};
const struct option_spec option_plumbing = {
    "plumbing", 0, NULL, "As --native, with the interpreter's own frames around each call", NULL};
/* py-spy's. We always check that a frame's code is a code object. */
const struct option_spec option_type_check = {"type-check", 0, NULL, NULL, NULL};

static bool add_label(struct sampling *sampling, const char *text, struct error *error)
{
    static const char *const reserved[] = {LABEL_PID,       LABEL_PROCESS, LABEL_TID,
                                           LABEL_THREAD_ID, LABEL_THREAD,  LABEL_EVENT};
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

static bool parse_engine(struct engine_wishes *wishes, const struct arguments *arguments,
                         double rate, struct error *error)
{
    size_t engine = ENGINE_AUTO;
    if (!arguments_choice(arguments, &option_engine, &engine, error))
        return false;
    *wishes = (struct engine_wishes){(enum engine)engine, rate,
                                     .kernel = arguments_count(arguments, &option_kernel),
                                     .may_stop = !arguments_count(arguments, &option_nonblocking)};
    wishes->native = arguments_count(arguments, &option_plumbing)                   ? NATIVE_ALL
                     : wishes->kernel || arguments_count(arguments, &option_native) ? NATIVE_CALLED
                                                                                    : NATIVE_NONE;
    if (engine == ENGINE_PTRACE && !wishes->may_stop)
        return error_set(error, "--nonblocking rules out --engine ptrace; leave out one of them");
    bool needs_events = engine == ENGINE_BPF || engine == ENGINE_PERF || wishes->kernel ||
                        arguments_count(arguments, &option_sampled_event);
    return !needs_events || rate <= HIGHEST_EVENT_RATE ||
           error_set(error,
                     "the bpf and perf engines, which --kernel and -e need too, take at most %d "
                     "samples a second; lower --rate",
                     HIGHEST_EVENT_RATE);
}

static bool parse_events(struct sampling *sampling, const struct arguments *arguments,
                         struct error *error)
{
    struct engine_wishes *wishes = &sampling->recorder.wishes;
    perf_event_list *events = &sampling->events;
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_sampled_event && !perf_events_parse(events, given->value, error))
            return false;
    double period = 0;
    if (!arguments_number(arguments, &option_period, 1, LONGEST_PERIOD, &period, error))
        return false;
    bool has_clock = false;
    bool has_other = false;
    VECTOR_EACH (event, events) {
        has_clock |= perf_event_is_clock(event);
        has_other |= !perf_event_is_clock(event);
        if (perf_event_is_clock(event) && event->scope != SCOPE_ALL)
            return error_set(error,
                             "time is sampled in user space and the kernel alike, so %s takes no "
                             "%s; leave it out",
                             event->name, perf_event_modifier(event->scope));
        for (const struct perf_event *earlier = events->items; earlier < event; earlier++)
            if (strcmp(earlier->name, event->name) == 0 && earlier->scope == event->scope)
                return error_set(error, "-e has %s twice; give it once", event->name);
    }
    if (period && !has_other)
        return error_set(error, "--period counts events other than time; add -e, or use --rate");
    if (has_other && wishes->engine > ENGINE_PERF)
        return error_set(error, "--engine %s samples only time; leave out --engine or -e",
                         engine_name(wishes->engine));
    if (has_other && !has_clock &&
        (arguments_count(arguments, &option_idle) || arguments_count(arguments, &option_async)))
        return error_set(
            error, "--idle and --async are about time; add cpu-clock to -e, or leave them out");
    wishes->events = events->items;
    wishes->event_count = has_other ? events->count : 0;
    wishes->period = (uint64_t)period;
    return true;
}

bool sampling_parse(struct sampling *sampling, const struct arguments *arguments,
                    struct error *error)
{
    *sampling = (struct sampling){0};
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_label && !add_label(sampling, given->value, error))
            return false;

    struct recorder_options *options = &sampling->recorder;
    options->heading.rate = DEFAULT_RATE;
    if (!arguments_number(arguments, &option_rate, 0.01, HIGHEST_RATE, &options->heading.rate,
                          error) ||
        !parse_engine(&options->wishes, arguments, options->heading.rate, error) ||
        !parse_events(sampling, arguments, error) ||
        !targets_parse(&sampling->targets, TARGETS_TO_SAMPLE, arguments, error))
        return false;
    options->wishes.is_urgent = sampling->targets.program;
    sampling->targets.selector.any_program = options->wishes.native && !sampling->targets.program;
    options->subprocesses = sampling->targets.subprocesses;
    options->tasks = arguments_count(arguments, &option_async);
    options->heading.waiting = options->tasks || arguments_count(arguments, &option_idle);
    options->heading.attached = !sampling->targets.program;
    options->heading.labels = sampling->labels.items;
    options->heading.label_count = sampling->labels.count;
    if (sampling->targets.program)
        options->heading.title = sampling->title =
            command_line_from_words(sampling->targets.program);
    sampling->gil_only = arguments_count(arguments, &option_gil);
    return true;
}

/* What the targets have in common, so that %r names a rank only where there is just one. */
static void read_identity(struct sampling *sampling, const struct process *process, bool first)
{
    SCOPED(identity_deinit) struct identity other = {0};
    identity_read(first ? &sampling->identity : &other, process);
    for (size_t key = 0; key < IDENTITY_KEYS && !first; key++) {
        if (identity_shares(&sampling->identity, &other, (enum identity_key)key))
            continue;
        free(sampling->identity.values[key]);
        sampling->identity.values[key] = NULL;
    }
}

int sampling_find(struct sampling *sampling)
{
    struct targets *targets = &sampling->targets;
    int status = targets->program ? EXIT_DONE : targets_find(targets);
    census_deinit(&targets->census);
    sampling->recorder.subprocesses |= targets->takes_workers;
    /* A program that we launch inherits our identity. */
    size_t count = status != EXIT_DONE ? 0 : targets->program ? 1 : targets->found.count;
    for (size_t i = 0; i < count; i++) {
        struct error ignored;
        SCOPED(process_deinit) struct process process;
        if (!process_init(&process, targets->program ? getpid() : targets->found.items[i].pid,
                          &ignored))
            continue;
        read_identity(sampling, &process, !i);
        if (!sampling->title)
            sampling->title = command_line_of(&process, true);
    }
    sampling->recorder.heading.title = sampling->title ? sampling->title : "";
    return status;
}

bool sampling_check_engine(const struct sampling *sampling, struct error *error)
{
    const struct engine_wishes *wishes = &sampling->recorder.wishes;
    SCOPED(engines_deinit) struct engines trial = {0};
    bool can_fail =
        wishes->engine == ENGINE_BPF || wishes->engine == ENGINE_PERF || wishes->event_count;
    return !can_fail || engines_choose(&trial, wishes, error);
}

void sampling_announce(const struct sampling *sampling, const struct engines *engines)
{
    if (engines->shortfall.message[0])
        message_warn(engines->shortfall.message);
    if (engines->main == ENGINE_PTRACE && !sampling->targets.as_py_spy)
        message_print("stopping running threads with ptrace, which can cut a large write short; "
                      "--nonblocking never does");
}

bool sampling_has_several(const struct sampling *sampling)
{
    const struct targets *targets = &sampling->targets;
    return targets->subprocesses || targets->has_workers || targets->found.count > 1;
}

void sampling_deinit(struct sampling *sampling)
{
    VECTOR_EACH (label, &sampling->labels)
        free((char *)label->key);
    VECTOR_DEINIT(&sampling->labels);
    VECTOR_DEINIT(&sampling->events);
    targets_deinit(&sampling->targets);
    identity_deinit(&sampling->identity);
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
    /* Each pid that was typed must do. Of those that we found, one is enough. */
    const struct targets *targets = &sampling->targets;
    bool needs_each = targets->selector.pids.count >= targets->found.count;
    VECTOR_EACH (target, &targets->found)
        if (!family_add(family, target->pid, target->start_time, error) && needs_each)
            return false;
    if (!family->subjects.count)
        return !targets->found.count;
    if (family_attach(family, needs_each, error))
        return true;
    if (!sampling->outlasts_refusal || error->number == ESRCH)
        return false;
    message_warn(error->message);
    VECTOR_EACH (subject, &family->subjects)
        subject_forget_names(*subject);
    return true;
}

int sampling_failure(const struct sampling *sampling, const struct error *error)
{
    if (!sampling->targets.as_py_spy)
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
