#include "cli/slurm/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/gather/lines.h"
#include "cli/message.h"
#include "discovery/selector.h"

enum {
    SHARED_PATIENCE_DIVISOR = 3
};

/*
 * Each task runs this, with our architecture, our size, a path or "", and then the words as its
 * arguments. The copy loses its name before it is filled, so nothing is left whatever ends the
 * task. Standard input can be read only once, so each folder is first tried with zeroes; `test -x`
 * fails where it is mounted noexec. A node that cannot use the copy must still read past it, or the
 * relay would take it for pulses. If srun is killed early, standard input never closes.
 *
 * A task that gives up says why in the lines of gather/lines.h, and stays until we have heard it.
 * srun mixes standard error with its own, and can lose the output of a task that ends with input
 * unread.
 */
static const char bootstrap[] =
    "machine=$1 size=$2 path=$3; shift 3; PATH=$PATH:/usr/bin:/bin\n"
    "set -- \"$@\" \"--gathered=$SLURMD_NODENAME\"\n"
    "bounded=$(command -v timeout >/dev/null && echo timeout 600)\n"
    "say() { printf '" GATHER_MARK "%s %s %s\\n' \"$1\" \"$SLURMD_NODENAME\" \"$2\"; }\n"
    "fail() { say m \"$1\"; say e '1 0'; $bounded cat >/dev/null; exit 1; }\n"
    "fix='install Sidelight there, and give its path with --node-executable'\n"
    "if [ -n \"$path\" ]; then\n"
    "  found=$(command -v \"$path\") && [ -f \"$found\" ] && [ -x \"$found\" ] &&\n"
    "    exec \"$path\" \"$@\"\n"
    "  fail \"it has no program $path; $fix\"\n"
    "fi\n"
    "if [ \"$(uname -m)\" != \"$machine\" ]; then\n"
    "  sidelight --version >/dev/null 2>&1 && $bounded head -c \"$size\" >/dev/null &&\n"
    "    exec sidelight \"$@\"\n"
    "  fail \"it is $(uname -m), and this executable is for $machine; $fix\"\n"
    "fi\n"
    "for folder in \"$TMPDIR\" /tmp /dev/shm /var/tmp \"/run/user/$(id -u)\" ~; do\n"
    "  [ -d \"$folder\" ] && file=$(mktemp \"$folder/sidelight.XXXXXX\" 2>/dev/null) || continue\n"
    "  exec 3<\"$file\"; chmod 700 \"$file\"; rm -f \"$file\"; copy=/proc/self/fd/3\n"
    "  [ -x $copy ] && head -c \"$size\" /dev/zero 2>/dev/null >$copy || continue\n"
    "  $bounded head -c \"$size\" >$copy &&\n"
    "    [ \"$(wc -c <$copy)\" -eq \"$size\" ] && exec $copy \"$@\"\n"
    "  fail 'the executable did not arrive whole'\n"
    "done\n"
    "fail \"no temporary folder has room and lets programs run; $fix\"\n";

static const char *const srun_words[] = {
    "srun", "--ntasks-per-node=1",
    /* It takes nothing from the job, and may run on any of its CPUs, as the engines need to. */
    "--overlap", "--whole", "--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none",
    /* Our folder and environment may mean nothing there. */
    "--chdir=/", "--export=PATH", "--propagate=NONE", "--input=all",
    /* One node's end is not the others'. */
    "--kill-on-bad-exit=0", "--no-kill", "--wait=0", "--quiet"};

static bool is_option(const char *variable)
{
    /* These say which cluster, and who we are. */
    static const char *const kept[] = {"SLURM_CONF",
                                       "SLURM_CLUSTERS=", "SLURM_JWT=", "SLURM_SACK_"};
    for (size_t i = 0; i < ARRAY_LENGTH(kept); i++)
        if (text_starts_with(variable, kept[i]))
            return false;
    return text_starts_with(variable, "SLURM_") || text_starts_with(variable, "SRUN_") ||
           text_starts_with(variable, "SQUEUE_") || text_starts_with(variable, "SCANCEL_");
}

void slurm_clear_environment(void)
{
    size_t kept = 0;
    for (char **variable = environ; *variable; variable++)
        if (!is_option(*variable))
            environ[kept++] = *variable;
    environ[kept] = NULL;
}

void slurm_steps_deinit(struct slurm_steps *steps)
{
    struct error error;
    if (steps->may_linger &&
        !slurm_job_cancel_steps(steps->job, steps->name, steps->patience, &error))
        message_print("warning: steps named %s may be left, for `scancel JOB.STEP`: %s",
                      steps->name, error.message);
    free(steps->name);
    free(steps->own_path);
}

static const struct slurm_node *node_of(const struct gather_source *source)
{
    return source->context;
}

static void start_step(struct slurm_steps *steps, struct gather *gather,
                       struct gather_source *const *sources, size_t count);

static void step_ended(struct gather *gather, const struct gather_command *command)
{
    struct slurm_steps *steps = command->context;
    for (size_t i = 0; i < command->source_count; i++) {
        struct gather_source *const *source = &command->sources[i];
        bool has_ended = (*source)->status >= 0;
        steps->may_linger |= !has_ended;
        if (!has_ended && !(*source)->has_started && command->source_count > 1 &&
            !gather->interruptions)
            start_step(steps, gather, source, 1);
    }
}

static void start_step(struct slurm_steps *steps, struct gather *gather,
                       struct gather_source *const *sources, size_t count)
{
    SCOPED(buffer_deinit) struct buffer nodes = {0};
    for (size_t i = 0; i < count; i++)
        buffer_format(&nodes, "%s%s", i ? "," : "", sources[i]->name);
    struct utsname system;
    uname(&system);

    SCOPED(gather_words_deinit) gather_words argv = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(srun_words); i++)
        gather_words_add(&argv, "%s", srun_words[i]);
    gather_words_add(&argv, "--job-name=%s", steps->name);
    gather_words_add(&argv, "--jobid=%s", steps->job->id);
    if (node_of(*sources)->het_group >= 0)
        gather_words_add(&argv, "--het-group=%d", node_of(*sources)->het_group);
    gather_words_add(&argv, "--nodelist=%s", buffer_string(&nodes));
    gather_words_add(&argv, "--nodes=%zu", count);
    gather_words_add(&argv, "--ntasks=%zu", count);
    const char *const shell[] = {"/bin/sh", "-c", bootstrap, "sidelight", system.machine};
    for (size_t i = 0; i < ARRAY_LENGTH(shell); i++)
        gather_words_add(&argv, "%s", shell[i]);
    gather_words_add(&argv, "%" PRIu64, steps->own_size);
    gather_words_add(&argv, "%s", steps->executable ? steps->executable : "");
    for (char *const *word = steps->words; *word; word++)
        gather_words_add(&argv, "%s", *word);
    gather_words_add(&argv, "--slurm-job=%s", steps->job->target);

    bool is_shared = count > 1;
    gather_start(gather,
                 &(struct gather_command){
                     argv.items, sources, count, .is_relayed = true, .feed = steps->own_path,
                     .patience = is_shared ? gather->patience / SHARED_PATIENCE_DIVISOR : 0,
                     .is_quiet = true, .noise = "lacks support for cpu binding",
                     .ended = step_ended, .context = steps});
}

int slurm_steps_start(void *context, struct gather *gather, char *const *words)
{
    struct slurm_steps *steps = context;
    steps->words = words;
    steps->patience = gather->patience;
    steps->name = heap_format(SLURM_STEP_NAME "%" PRIx64, clock_wall());
    struct stat own = {0};
    steps->own_path = steps->executable ? NULL : heap_copy_string("/proc/self/exe");
    if (steps->own_path &&
        (stat(steps->own_path, &own) != 0 || access(steps->own_path, R_OK) != 0)) {
        struct error error;
        error_set_errno(&error, errno, "cannot read our own executable, to send it to the nodes");
        error_advise(&error, "give the path that it has there with --node-executable");
        return message_failure(&error);
    }
    steps->own_size = (uint64_t)own.st_size;

    /* All start at once, so that the recordings cover the same time. */
    gather->starting_limit = MAX(gather->starting_limit, steps->limit);
    gather->running_limit += steps->limit;
    gather->expects_empty = true;
    VECTOR_EACH (node, &steps->job->nodes)
        gather_add_source(gather, node->name)->context = node;
    struct gather_source **sources = gather->sources.items;
    size_t total = gather->sources.count;
    size_t share = (total + steps->limit - 1) / steps->limit;
    for (size_t first = 0, end = 0; first < total; first = end) {
        while (end < MIN(first + share, total) &&
               node_of(sources[end])->het_group == node_of(sources[first])->het_group)
            end++;
        start_step(steps, gather, sources + first, end - first);
    }
    return EXIT_DONE;
}
