#include <limits.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/gather/relay.h"
#include "cli/targets.h"

#define LONGEST_WAIT_SECONDS 1e9

const struct option_spec option_pid = {
    "pid", 'p', "PID", "A process, or the launcher above a job; may be repeated", NULL};
const struct option_spec option_match = {
    "match", 0, "REGEX", "Python and Java processes whose command line matches", NULL};
const struct option_spec option_container = {
    "container", 0, "ID", "Those in a container: the start of its id, or its name in a pod", NULL};
const struct option_spec option_cgroup = {"cgroup", 0, "PATH", "Those in and below a cgroup", NULL};
const struct option_spec option_flyte = {"flyte", 0, NULL,
                                         "The process that runs a Flyte task's code", NULL};
const struct option_spec option_slurm_job = {
    "slurm-job", 0, "JOB[.STEP]",
    "A Slurm job's ranks: for record and dump on all its nodes, else on this one", NULL};
const struct option_spec option_rank = {"rank", 0, "LIST", "Only these ranks, such as 0,4-7", NULL};
const struct option_spec option_flink = {"flink", 0, NULL, "Flink's TaskManagers", NULL};
const struct option_spec option_all = {"all", 0, NULL,
                                       "Every job in sight that the other targets allow", NULL};
const struct option_spec option_wait = {
    "wait", 0, NULL, "Wait until there is such a job; without SECONDS, for ever", NULL, "SECONDS"};
const struct option_spec option_subprocesses = {"subprocesses", 's', NULL,
                                                "Include every process below the target", NULL};

static bool add_pid(struct selector *selector, const char *text, struct error *error)
{
    char *end = NULL;
    long pid = strtol(text, &end, text_starts_with(text, "0x") ? 16 : 10);
    if (*end || pid <= 0 || pid > INT_MAX)
        return error_set(error, "--pid cannot be \"%s\"; give one process id, such as 1234", text);
    VECTOR_PUSH(&selector->pids, (pid_t)pid);
    return true;
}

/* Keeping only the last would quietly leave out a job that was asked for. */
static bool take_once(const struct arguments *arguments, const struct option_spec *spec,
                      const char **value, struct error *error)
{
    *value = arguments_value(arguments, spec);
    return arguments_count(arguments, spec) <= 1 ||
           error_set(error, "--%s was given more than once; give one, or repeat -p", spec->name);
}

static bool parse_selector(struct selector *selector, const struct arguments *arguments,
                           struct error *error)
{
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_pid && !add_pid(selector, given->value, error))
            return false;
    selector->flyte = arguments_count(arguments, &option_flyte);
    selector->flink = arguments_count(arguments, &option_flink);
    selector->all = arguments_count(arguments, &option_all);
    if (selector->flyte && selector->flink)
        return error_set(error, "no process is both --flyte and --flink; give one of them");
    return take_once(arguments, &option_match, &selector->match, error) &&
           take_once(arguments, &option_container, &selector->container, error) &&
           take_once(arguments, &option_cgroup, &selector->cgroup, error) &&
           take_once(arguments, &option_slurm_job, &selector->slurm_job, error) &&
           take_once(arguments, &option_rank, &selector->ranks, error) &&
           selector_prepare(selector, error);
}

static bool parse_program(struct targets *targets, const struct arguments *arguments,
                          struct error *error)
{
    const struct command *command = arguments->command;
    const struct option_spec *const specs[] = {TARGET_OPTIONS};
    /* py-spy passes over a program if there is a pid too. */
    if (!arguments->operands.count ||
        (targets->as_py_spy && targets->selector.pids.count && command->takes_program))
        return true;
    const char *first = arguments->operands.items[0];
    double seconds = 0;
    if (targets->waits && text_to_number(first, &seconds))
        return error_set(error, "--wait takes its time after an equals sign; write --wait=%s",
                         first);
    if (!command->takes_program && !arguments->has_dashes)
        return error_set(
            error, "%s does not take \"%s\"; name a process with -p PID, or a command after --",
            command->name, first);
    for (size_t i = 0; i < ARRAY_LENGTH(specs); i++)
        if (arguments_count(arguments, specs[i]))
            return error_set(error,
                             "%s was given both --%s and the command \"%s\"; give one of them",
                             command->name, specs[i]->name, first);
    targets->program = arguments->operands.items;
    return true;
}

bool targets_parse(struct targets *targets, enum targets_use use, const struct arguments *arguments,
                   struct error *error)
{
    *targets = (struct targets){.use = use, .as_py_spy = arguments->as_py_spy};
    targets->subprocesses = arguments_count(arguments, &option_subprocesses);
    targets->is_gathered = arguments_count(arguments, &option_gathered);
    targets->waits = arguments_count(arguments, &option_wait);
    double seconds = 0;
    if (!parse_selector(&targets->selector, arguments, error) ||
        !arguments_number(arguments, &option_wait, 0.001, LONGEST_WAIT_SECONDS, &seconds, error))
        return false;
    targets->patience = (uint64_t)(seconds * (double)SECOND);
    targets->selector.all |= use == TARGETS_TO_LIST;
    return parse_program(targets, arguments, error);
}

void targets_deinit(struct targets *targets)
{
    selector_deinit(&targets->selector);
    VECTOR_DEINIT(&targets->found);
    census_deinit(&targets->census);
}
