/* sidelight dump: every thread's stack, now. */
#include "cli/dump/dump.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/dump/sources.h"
#include "cli/dump/watchdog.h"
#include "cli/dump/wire.h"
#include "cli/dump/writers.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/render.h"
#include "cli/slurm/slurm.h"

enum {
    CHARACTERS_PER_LOCALS_FLAG = 128,
    DEFAULT_COLUMNS = 80,
};

static const struct option_spec option_core = {"core", 'c', "FILE",
                                               "Read a core file instead of a process", NULL};
static const struct option_spec option_locals = {
    "locals", 'l', NULL, "Show each frame's variables; repeat it for longer values", NULL};
static const struct option_spec option_json = {"json", 'j', NULL, "Write JSON", NULL};
static const struct option_spec option_group = {
    "group", 0,        NULL, "Watch for a second; show equal stacks once, with their ranks",
    NULL,    "SECONDS"};

static bool check_core_options(const struct arguments *arguments, struct error *error)
{
    const struct option_spec *const live_only[] = {
        TARGET_OPTIONS, &option_subprocesses, &option_engine, &option_native,
        &option_kernel, &option_plumbing,     &option_group};
    for (size_t i = 0; i < ARRAY_LENGTH(live_only); i++)
        if (arguments_count(arguments, live_only[i]))
            return error_set(error, "--%s does not go with --core; leave out one of them",
                             live_only[i]->name);
    if (arguments->operands.count)
        return error_set(error, "dump does not take \"%s\"; give one core file after --core",
                         arguments->operands.items[0]);
    return true;
}

/* `*duration` stays 0 without --group. */
static bool parse_group(const struct arguments *arguments, uint64_t *duration, struct error *error)
{
    if (!arguments_count(arguments, &option_group))
        return true;
    if (arguments_count(arguments, &option_locals) || arguments_count(arguments, &option_async))
        return error_set(error, "--group shows what threads have in common, so it does not go with "
                                "--locals or --async; dump one process for those");
    double seconds = 1;
    if (!arguments_number(arguments, &option_group, 0.01, 3600, &seconds, error))
        return false;
    *duration = (uint64_t)(seconds * (double)SECOND);
    return true;
}

static struct dump_style style_for_output(void)
{
    struct winsize size = {0};
    bool terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    const char *no_colour = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    bool colour = terminal && !(no_colour && *no_colour) && kind && strcmp(kind, "dumb") != 0;
    return (struct dump_style){colour, size.ws_col ? size.ws_col : DEFAULT_COLUMNS};
}

static void write_dump(const struct dump_request *request, struct dump *dump,
                       struct dump_groups *groups, FILE *stream)
{
    if (request->sampling.targets.is_gathered) {
        SCOPED(buffer_deinit) struct buffer bytes = {0};
        if (request->group_duration)
            dump_forget_processes(dump);
        dump_wire_write(&bytes, dump, groups);
        fwrite(bytes.data, 1, bytes.length, stream);
    } else if (request->group_duration) {
        dump_groups_conclude(groups, dump, !request->sampling.targets.selector.ranks);
        (request->as_json ? dump_groups_write_json : dump_groups_write_text)(groups, dump, stream);
    } else if (request->as_json) {
        dump_write_json(dump, stream);
    } else {
        dump_write_text(dump, style_for_output(), stream);
    }
}

/* The target may be the one that reads this, so nothing is written until all has been read. */
int dump_print(const struct dump_request *request, struct dump *dump, struct dump_groups *groups)
{
    SCOPED_FREE char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream)
        write_dump(request, dump, groups, stream);
    if (!stream || fclose(stream) != 0 || !file_write(STDOUT_FILENO, text, length)) {
        struct error error;
        error_set_errno(&error, errno, "cannot write to standard output");
        return message_failure(&error);
    }
    VECTOR_EACH (warning, &dump->warnings)
        message_warn(*warning);
    return EXIT_DONE;
}

void dump_request_deinit(struct dump_request *request)
{
    sampling_deinit(&request->sampling);
}

static int take_dump(void *context)
{
    const struct dump_request *request = context;
    struct error error;
    SCOPED(dump_deinit) struct dump dump;
    dump_init(&dump, request->options);
    SCOPED(dump_groups_deinit) struct dump_groups groups = {0};
    uint64_t duration = request->group_duration;
    dump_watchdog_start();
    bool read = request->core ? dump_core(&dump, request->core, &error)
                : duration ? dump_groups_watch(&groups, &dump, &request->sampling, duration, &error)
                           : dump_live(&dump, &request->sampling, &error);
    dump_watchdog_stop();
    return read ? dump_print(request, &dump, &groups)
                : sampling_failure(&request->sampling, &error);
}

bool dump_parse(struct dump_request *request, const struct arguments *arguments,
                struct error *error)
{
    *request = (struct dump_request){
        .sampling.targets.as_py_spy = arguments->as_py_spy,
        .options.value_limit =
            arguments_count(arguments, &option_locals) * CHARACTERS_PER_LOCALS_FLAG,
        .options.tasks = arguments_count(arguments, &option_async),
        .options.full_filenames = arguments_count(arguments, &option_full_filenames),
        .options.identities = arguments_count(arguments, &option_group) ||
                              arguments_count(arguments, &option_gathered),
        .options.waits = !arguments->as_py_spy,
        .core = arguments_value(arguments, &option_core),
        .as_json = arguments_count(arguments, &option_json),
    };
    if (request->core ? !check_core_options(arguments, error)
                      : !sampling_parse(&request->sampling, arguments, error))
        return false;
    if (!parse_group(arguments, &request->group_duration, error))
        return false;
    struct engine_wishes *wishes = &request->sampling.recorder.wishes;
    if (request->options.value_limit &&
        (wishes->engine == ENGINE_BPF || wishes->engine == ENGINE_PERF))
        return error_set(
            error,
            "--locals needs a thread that stands still, which --engine %s does not give; "
            "leave out one of them",
            engine_name(wishes->engine));
    /* For Python frames alone, `preempt` is as exact and starts sooner. */
    wishes->needs_still_thread = request->options.value_limit || !wishes->native;
    return true;
}

static int dump_here(const struct arguments *arguments)
{
    SCOPED(dump_request_deinit) struct dump_request request;
    struct error error;
    if (!dump_parse(&request, arguments, &error))
        return message_usage(&error);
    return request.core ? take_dump(&request)
                        : targets_visit(&request.sampling.targets, take_dump, &request);
}

static bool check_usage(const struct arguments *arguments, struct error *error)
{
    SCOPED(dump_request_deinit) struct dump_request request;
    return dump_parse(&request, arguments, error);
}

static int run_dump(const struct arguments *arguments)
{
    return slurm_dispatch(arguments, (struct slurm_command){dump_here, gather_dump, check_usage});
}

const struct command command_dump = {
    .name = "dump",
    .summary = "Show every thread's stack now, or in a core file",
    .usage = "[OPTIONS] [TARGET | -c FILE]",
    .description = "Prints where each Python or Java thread is, innermost call first. None of the\n"
                   "job's code is run. A running thread is stopped only for its native or Java\n"
                   "frames that BPF and perf cannot give. The options and the output are\n"
                   "those of `py-spy dump`, followed by why the threads wait.\n",
    .examples = "# Where is the one job in sight stuck?\n"
                "sidelight dump\n"
                "# With its workers, and the variables of every frame\n"
                "sidelight dump -p 1234 -s -l\n"
                "# Every asyncio task and what it awaits\n"
                "sidelight dump -p 1234 --async\n"
                "# Which rank are the others waiting for?\n"
                "sidelight dump --slurm-job 812 --group\n"
                "# Where did it crash?\n"
                "sidelight dump -c core",
    .options =
        (const struct option_spec *const[]){
            TARGET_OPTIONS, &option_core, &option_subprocesses, &option_locals, &option_async,
            &option_group, &option_json, &option_full_filenames, &option_engine,
            &option_nonblocking, &option_native, &option_kernel, &option_plumbing,
            &option_type_check, SLURM_OPTIONS, &option_gathered, NULL},
    .run = run_dump,
};
