#include "cli/slurm/slurm.h"

#include "analysis/names.h"
#include "base/clock.h"
#include "base/futex.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/slurm/steps.h"
#include "cli/targets.h"

/* Between questions about a job that is pending. The controller serves a whole cluster. */
#define SHORTEST_PAUSE (250 * MILLISECOND)
#define LONGEST_PAUSE (15 * SECOND)

#define FIRST_SPECIAL_STEP 0xfffffff0

enum {
    DEFAULT_STEPS = 64,
    MOST_STEPS = 10000,
};

const struct option_spec option_this_node = {
    "this-node", 0, NULL, "With --slurm-job, look only here and never ask Slurm", NULL};
const struct option_spec option_slurm_steps = {
    "slurm-steps", 0, "COUNT", "Share a job's nodes among this many steps; 64 by default", NULL};
const struct option_spec option_node_executable = {
    "node-executable", 0, "PATH", "Run this Sidelight on a job's nodes, and do not send our own",
    NULL};

/* srun has started one of us on each node that was meant. A shell from --pty is a user's. */
static bool is_task(void)
{
    const char *step = getenv("SLURM_STEP_ID");
    int64_t number = -1;
    return getenv("SLURMD_NODENAME") && !getenv("SLURM_PTY_PORT") && step &&
           text_to_integer(step, &number) && number >= 0 && number < FIRST_SPECIAL_STEP;
}

static bool may_leave_node(const struct arguments *arguments)
{
    const struct option_spec *const local[] = {&option_this_node, &option_gathered, &option_pid,
                                               &option_container, &option_cgroup};
    for (size_t i = 0; i < ARRAY_LENGTH(local); i++)
        if (arguments_count(arguments, local[i]))
            return false;
    return arguments_count(arguments, &option_slurm_job) && !is_task() && slurm_is_installed();
}

/* The nodes on which we see the job ourselves: several can share one /proc. */
static void list_nodes_in_sight(struct targets *targets, struct names *nodes)
{
    const char *wanted = targets->selector.slurm_job;
    SCOPED_FREE char *job = heap_format("%.*s", (int)strcspn(wanted, "."), wanted);
    const char *here = getenv("SLURMD_NODENAME");
    census_take(&targets->census);
    VECTOR_EACH (resident, &targets->census.residents) {
        if (!census_examine(&targets->census, resident))
            continue;
        char *const *identity = resident->identity.values;
        const char *node = identity[IDENTITY_NODE] ? identity[IDENTITY_NODE] : "";
        bool belongs =
            (identity[IDENTITY_JOB] && strcmp(identity[IDENTITY_JOB], job) == 0) ||
            (identity[IDENTITY_ARRAY_TASK] && strcmp(identity[IDENTITY_ARRAY_TASK], job) == 0);
        if (belongs && (!here || !*here || !*node || strcmp(here, node) == 0))
            VECTOR_PUSH(&nodes->all, node);
    }
    names_sort(nodes);
}

static bool is_all_in_sight(const struct slurm_job *job, const struct names *in_sight)
{
    size_t seen = 0;
    VECTOR_EACH (node, &job->nodes)
        VECTOR_EACH (name, &in_sight->all)
            seen += strcmp(node->name, *name) == 0;
    return seen == job->nodes.count;
}

static bool await_job(struct slurm_job *job, const struct slurm_question *question,
                      const struct targets *targets, struct error *error)
{
    uint64_t began = clock_now();
    uint64_t deadline = targets->patience ? began + targets->patience : NO_DEADLINE;
    for (bool told = false; !slurm_job_find(job, question, error); told = true) {
        uint64_t now = clock_now();
        if (!job->is_pending || !targets->waits)
            return false;
        if (now >= deadline)
            return error_wrap(error, "after waiting %.10g s", clock_seconds(targets->patience));
        if (!told)
            message_print("waiting: %s", error->message);
        clock_sleep_until(
            MIN(deadline, now + MIN(SHORTEST_PAUSE + (now - began) / 4, LONGEST_PAUSE)));
    }
    return true;
}

static bool check_owner(const struct slurm_job *job, const char *wanted, struct error *error)
{
    return !job->owner ||
           error_set(error,
                     "Slurm job %s belongs to %s, and only its owner may add steps to it; run this "
                     "as that user, or as root on one of its nodes",
                     wanted, job->owner);
}

/* Sets `*is_local`, and then does nothing, if this node's processes are all that we can have. */
static int reach_nodes(const struct arguments *arguments, struct slurm_command command,
                       bool *is_local)
{
    struct error error;
    SCOPED(targets_deinit) struct targets targets = {0};
    double limit = DEFAULT_STEPS;
    struct slurm_question question = {0};
    if (!command.check(arguments, &error) ||
        !targets_parse(&targets, TARGETS_TO_SAMPLE, arguments, &error) ||
        !arguments_number(arguments, &option_slurm_steps, 1, MOST_STEPS, &limit, &error) ||
        !gather_parse_timeout(arguments, &question.patience, &error))
        return message_usage(&error);
    SCOPED(names_deinit) struct names in_sight = {0};
    list_nodes_in_sight(&targets, &in_sight);
    const char *wanted = question.wanted = targets.selector.slurm_job;
    const char *own_job = getenv("SLURM_JOB_ID");
    SCOPED_FREE char *name = heap_format("%.*s", (int)strcspn(wanted, "."), wanted);
    question.is_task_id = in_sight.all.count || (own_job && strcmp(own_job, name) == 0);
    question.may_wait = targets.waits;

    slurm_clear_environment();
    SCOPED(slurm_job_deinit) struct slurm_job job = {0};
    bool found = await_job(&job, &question, &targets, &error);
    *is_local = found && is_all_in_sight(&job, &in_sight);
    if (*is_local)
        return EXIT_DONE;
    if (!found || !check_owner(&job, wanted, &error)) {
        *is_local = in_sight.all.count && !job.was_interrupted;
        if (*is_local)
            message_print("warning: this covers only this node: %s", error.message);
        return *is_local ? EXIT_DONE : message_failure(&error);
    }
    SCOPED(slurm_steps_deinit)
    struct slurm_steps steps = {&job, (size_t)limit,
                                arguments_value(arguments, &option_node_executable)};
    const struct option_spec *const own[] = {&option_slurm_job, &option_slurm_steps,
                                             &option_node_executable, NULL};
    return command.gather(arguments,
                          &(struct gather_transport){"node", name, own, slurm_steps_start, &steps});
}

int slurm_dispatch(const struct arguments *arguments, struct slurm_command command)
{
    const struct option_spec *const specs[] = {SLURM_OPTIONS};
    for (size_t i = 0; i < ARRAY_LENGTH(specs); i++) {
        if (arguments_count(arguments, specs[i]) &&
            !arguments_count(arguments, &option_slurm_job)) {
            message_print("--%s is for a Slurm job; add --slurm-job JOB, or leave it out",
                          specs[i]->name);
            return EXIT_USAGE;
        }
    }
    bool is_local = !may_leave_node(arguments);
    int status = is_local ? EXIT_DONE : reach_nodes(arguments, command, &is_local);
    return is_local ? gather_relay(arguments, command.run_here) : status;
}
