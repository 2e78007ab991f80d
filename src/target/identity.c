#include "target/identity.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/container.h"
#include "target/environment.h"
#include "target/role.h"
#include "target/root_files.h"

#define DIGITS "0123456789"
#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
#define NAMESPACE_LETTERS "abcdefghijklmnopqrstuvwxyz-" DIGITS
#define IN_POD "KUBERNETES_SERVICE_HOST"

/* Slurm numbers the batch script, the interactive shell and their like from here up. */
#define FIRST_SPECIAL_STEP 0xfffffff0

enum {
    NAMESPACE_LIMIT = 63
};

/* Every variable that we take. For each key, the first that is set and counts gives the value. */
static const struct source {
    enum identity_key key;
    const char *variable;
    const char *witness; /* The variable counts only if this one is set too. */
} sources[] = {
    {IDENTITY_POD, "POD_NAME"},
    {IDENTITY_POD, "MY_POD_NAME"},
    {IDENTITY_POD, "HOSTNAME", IN_POD},
    {IDENTITY_NAMESPACE, "POD_NAMESPACE"},
    {IDENTITY_NAMESPACE, "MY_POD_NAMESPACE"},
    {IDENTITY_JOB, "SLURM_JOB_ID"},
    {IDENTITY_JOB, "TORCHELASTIC_RUN_ID"},
    {IDENTITY_ARRAY_TASK, "SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_JOB_ID"},
    {IDENTITY_STEP, "SLURM_STEP_ID"},
    {IDENTITY_NODE, "SLURMD_NODENAME"},
    /* The innermost launcher goes first: srun may start torchrun, once on each node. */
    {IDENTITY_RANK, "RANK"},
    {IDENTITY_RANK, "OMPI_COMM_WORLD_RANK"},
    {IDENTITY_RANK, "PMI_RANK"},
    {IDENTITY_RANK, "PMIX_RANK"},
    /* The batch script and srun have this too, but no step. */
    {IDENTITY_RANK, "SLURM_PROCID", "SLURM_STEP_ID"},
    /* Only that of the launcher which gave the rank. */
    {IDENTITY_WORLD_SIZE, "WORLD_SIZE", "RANK"},
    {IDENTITY_WORLD_SIZE, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {IDENTITY_WORLD_SIZE, "PMI_SIZE", "PMI_RANK"},
    {IDENTITY_WORLD_SIZE, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    {IDENTITY_FLYTE_PROJECT, "FLYTE_INTERNAL_EXECUTION_PROJECT"},
    {IDENTITY_FLYTE_PROJECT, "_F_PRJ"},
    {IDENTITY_FLYTE_DOMAIN, "FLYTE_INTERNAL_EXECUTION_DOMAIN"},
    {IDENTITY_FLYTE_DOMAIN, "_F_DM"},
    {IDENTITY_FLYTE_EXECUTION, "FLYTE_INTERNAL_EXECUTION_ID"},
    {IDENTITY_FLYTE_EXECUTION, "_F_NM"},
    {IDENTITY_FLYTE_EXECUTION, "RUN_NAME", "ACTION_NAME"},
    {IDENTITY_FLYTE_TASK, "FLYTE_INTERNAL_TASK_NAME"},
    {IDENTITY_FLYTE_TASK, "_F_TK_NM"},
    {IDENTITY_FLYTE_ACTION, "ACTION_NAME", "RUN_NAME"},
    {IDENTITY_FLYTE_INDEX, "FLYTE_K8S_ARRAY_INDEX"},
    {IDENTITY_FLYTE_ATTEMPT, "FLYTE_ATTEMPT_NUMBER"},
};

enum {
    SOURCES = ARRAY_LENGTH(sources)
};

/* Each source's variable, then each one's witness. */
struct variables {
    const char *names[2 * SOURCES];
    char *values[2 * SOURCES];
};

const char *identity_label(enum identity_key key)
{
    static const char *const labels[IDENTITY_KEYS] = {
        [IDENTITY_CONTAINER] = "container",
        [IDENTITY_CONTAINER_NAME] = "container_name",
        [IDENTITY_POD] = "pod",
        [IDENTITY_NAMESPACE] = "namespace",
        [IDENTITY_JOB] = "job",
        [IDENTITY_ARRAY_TASK] = "array_task",
        [IDENTITY_STEP] = "step",
        [IDENTITY_NODE] = "node",
        [IDENTITY_RANK] = "rank",
        [IDENTITY_WORLD_SIZE] = "world_size",
        [IDENTITY_FLYTE_PROJECT] = "flyte_project",
        [IDENTITY_FLYTE_DOMAIN] = "flyte_domain",
        [IDENTITY_FLYTE_EXECUTION] = "flyte_execution",
        [IDENTITY_FLYTE_TASK] = "flyte_task",
        [IDENTITY_FLYTE_ACTION] = "flyte_action",
        [IDENTITY_FLYTE_INDEX] = "flyte_index",
        [IDENTITY_FLYTE_ATTEMPT] = "flyte_attempt",
        [IDENTITY_TASK_MANAGER] = "task_manager",
    };
    return labels[key];
}

static void variables_deinit(struct variables *variables)
{
    for (size_t i = 0; i < ARRAY_LENGTH(variables->values); i++)
        free(variables->values[i]);
}

static char **find_variable(struct variables *variables, const char *name)
{
    size_t i = 0;
    while (strcmp(variables->names[i], name) != 0)
        i++;
    return &variables->values[i];
}

static void read_variables(struct variables *variables, const struct process *process)
{
    for (size_t i = 0; i < SOURCES; i++) {
        variables->names[i] = sources[i].variable;
        variables->names[SOURCES + i] = sources[i].witness ? sources[i].witness : "";
    }
    environment_pick(process, variables->names, ARRAY_LENGTH(variables->names), variables->values);
    char **step = find_variable(variables, "SLURM_STEP_ID");
    int64_t number = -1;
    if (*step && !(text_to_integer(*step, &number) && number >= 0 && number < FIRST_SPECIAL_STEP)) {
        free(*step);
        *step = NULL;
    }
}

static bool counts(const struct source *source, const char *value, const char *witness)
{
    /* "none" is torchrun's default id, and other programs have a RANK of their own. */
    return value && (witness || !source->witness) &&
           !(source->key == IDENTITY_JOB && strcmp(value, "none") == 0) &&
           !((source->key == IDENTITY_RANK || source->key == IDENTITY_WORLD_SIZE) &&
             value[strspn(value, DIGITS)]);
}

static void take_variables(struct identity *identity, struct variables *variables)
{
    const char *rank_variable = "";
    for (const struct source *source = sources; source < sources + SOURCES; source++) {
        const char *value = *find_variable(variables, source->variable);
        const char *witness = source->witness ? *find_variable(variables, source->witness) : NULL;
        if (identity->values[source->key] || !counts(source, value, witness))
            continue;
        if (source->key == IDENTITY_WORLD_SIZE && witness &&
            strcmp(source->witness, rank_variable) != 0)
            continue;
        if (source->key == IDENTITY_RANK)
            rank_variable = source->variable;
        identity->has_variables = true;
        identity->values[source->key] = source->key == IDENTITY_ARRAY_TASK
                                            ? heap_format("%s_%s", witness, value)
                                            : heap_copy_string(value);
    }
}

/* The number in a path's step "PREFIX123". */
static char *numbered_step(const char *path, const char *prefix)
{
    const char *digits = strstr(path, prefix);
    if (!digits)
        return NULL;
    digits += strlen(prefix);
    size_t length = strspn(digits, DIGITS);
    return length && strchr("/", digits[length]) ? heap_format("%.*s", (int)length, digits) : NULL;
}

/* Slurm's cgroups tell the job even where its environment is closed to us. */
static void take_slurm_groups(struct identity *identity, const struct cgroup_paths *groups)
{
    VECTOR_EACH (path, &groups->all) {
        if (identity->values[IDENTITY_JOB] || !strstr(*path, "slurm"))
            continue;
        identity->values[IDENTITY_JOB] = numbered_step(*path, "/job_");
        if (!identity->values[IDENTITY_STEP])
            identity->values[IDENTITY_STEP] = numbered_step(*path, "/step_");
    }
}

/* The job could link that name to any file of its own, so take only what could be a namespace. */
static char *read_namespace(const struct process *process)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    root_load_file(process, NAMESPACE_FILE, NAMESPACE_LIMIT + 2, &text);
    const char *name = buffer_string(&text);
    size_t length = strspn(name, NAMESPACE_LETTERS);
    bool sound =
        length && length <= NAMESPACE_LIMIT && length + (name[length] == '\n') == text.length;
    return sound ? heap_format("%.*s", (int)length, name) : NULL;
}

void identity_read(struct identity *identity, const struct process *process)
{
    identity_deinit(identity);
    SCOPED(variables_deinit) struct variables variables;
    read_variables(&variables, process);
    take_variables(identity, &variables);

    SCOPED(cgroup_paths_deinit) struct cgroup_paths groups = {0};
    cgroup_paths_read(&groups, process->directory);
    take_slurm_groups(identity, &groups);
    bool in_pod = *find_variable(&variables, IN_POD) || identity->values[IDENTITY_POD] ||
                  strstr(cgroup_paths_longest(&groups), "kubepods");
    struct container container = container_of(process, &groups, in_pod);
    identity->values[IDENTITY_CONTAINER] = container.id;
    identity->values[IDENTITY_CONTAINER_NAME] = container.name;
    if (in_pod && !identity->values[IDENTITY_NAMESPACE])
        identity->values[IDENTITY_NAMESPACE] = read_namespace(process);

    /* Outside Kubernetes and YARN, Flink makes up the name after the process has started. */
    char **manager = &identity->values[IDENTITY_TASK_MANAGER];
    if (role_of(process, manager) == ROLE_TASK_MANAGER && !*manager)
        *manager = heap_format("pid-%d", process->pid);
}

void identity_deinit(struct identity *identity)
{
    for (size_t key = 0; key < IDENTITY_KEYS; key++)
        free(identity->values[key]);
    *identity = (struct identity){0};
}

void identity_inherit(struct identity *identity, const struct identity *parent)
{
    char *const *container = &identity->values[IDENTITY_CONTAINER];
    if (*container && !identity_shares(identity, parent, IDENTITY_CONTAINER))
        return;
    /* No variable tells a PyFlink worker's TaskManager. */
    for (size_t key = 0; key < IDENTITY_KEYS; key++)
        if (!identity->values[key] && parent->values[key] &&
            (!identity->has_variables || key == IDENTITY_TASK_MANAGER))
            identity->values[key] = heap_copy_string(parent->values[key]);
}

bool identity_shares(const struct identity *one, const struct identity *other,
                     enum identity_key key)
{
    return one->values[key] && other->values[key] &&
           strcmp(one->values[key], other->values[key]) == 0;
}
