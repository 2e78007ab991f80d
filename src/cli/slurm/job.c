#include "cli/slurm/job.h"

#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum job_field {
    JOB_ID,
    JOB_NAME, /* As users write it: 812, 812_3 or 812+1. */
    JOB_STATE,
    JOB_UID,
    JOB_USER,
    JOB_BATCH_HOST,
    JOB_NODES,
    JOB_REASON,
    FIELDS
};
#define JOB_FORMAT "--format=%A|%i|%T|%U|%u|%B|%N|%r"

enum step_field {
    STEP_NAME,
    STEP_NODES,
    STEP_PROGRAM,
};
#define STEP_FORMAT "--format=%i|%N|%j"

struct row {
    const char *fields[FIELDS]; /* "" where the line has none. */
};

struct table {
    struct buffer text;
    VECTOR(struct row) rows;
};

struct asker {
    uint64_t patience;
    bool *was_interrupted;
};

struct lookup {
    struct slurm_job *job;
    const struct slurm_question *question;
    char *name;       /* What was wanted, without the step. */
    const char *step; /* With its full stop, or "". */
    struct asker asker;
    struct table jobs;
};

static void table_deinit(struct table *table)
{
    buffer_deinit(&table->text);
    VECTOR_DEINIT(&table->rows);
}

static void lookup_deinit(struct lookup *lookup)
{
    free(lookup->name);
    table_deinit(&lookup->jobs);
}

void slurm_job_deinit(struct slurm_job *job)
{
    VECTOR_EACH (node, &job->nodes)
        free(node->name);
    VECTOR_DEINIT(&job->nodes);
    free(job->id);
    free(job->target);
    free(job->owner);
    buffer_deinit(&job->parts);
    *job = (struct slurm_job){0};
}

static bool is_on_path(const char *program)
{
    const char *path = getenv("PATH");
    for (const char *folder = path ? path : ""; *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        SCOPED_FREE char *file = heap_format("%.*s/%s", length, folder, program);
        if (length && access(file, X_OK) == 0)
            return true;
        folder += length;
    }
    return false;
}

bool slurm_is_installed(void)
{
    return is_on_path("srun") && is_on_path("squeue") && is_on_path("scontrol");
}

/* Runs the words, and splits what they print into lines and fields. */
static bool ask(const struct asker *asker, const char *const *words, struct table *table,
                struct error *error)
{
    SCOPED(gather_deinit) struct gather gather;
    gather_init(&gather, "command");
    gather.patience = asker->patience;
    struct gather_source *source = gather_add_source(&gather, words[0]);
    gather_start(&gather,
                 &(struct gather_command){(char *const *)words, &source, 1, .is_quiet = true});
    gather_run(&gather);
    *asker->was_interrupted = gather.interruptions;
    if (source->state != GATHER_ANSWERED || gather.interruptions)
        return error_set(error, "%s failed: %s", words[0],
                         source->reason ? source->reason : "we were interrupted");
    if (!gather_read(source, &table->text, error))
        return false;
    for (char *rest = table->text.data, *line = NULL; (line = strsep(&rest, "\n"));) {
        /* With SLURM_CLUSTERS, a line names the cluster. */
        if (!*line || text_starts_with(line, "CLUSTER: "))
            continue;
        struct row row;
        for (size_t i = 0; i < FIELDS; i++)
            row.fields[i] = line ? strsep(&line, "|") : "";
        VECTOR_PUSH(&table->rows, row);
    }
    return true;
}

/* squeue lists all of an array for its number, and all of a heterogeneous job for any part. */
static bool choose_rows(struct lookup *lookup, struct error *error)
{
    const char *name = lookup->name;
    SCOPED_FREE char *as_array = heap_format("%s_", name);
    SCOPED_FREE char *as_whole = heap_format("%s+", name);
    const char *task = NULL;
    size_t listed = lookup->jobs.rows.count;
    size_t kept = 0;
    VECTOR_EACH (row, &lookup->jobs.rows) {
        const char *own = row->fields[JOB_NAME];
        if (text_starts_with(own, as_array) &&
            (!task || strcmp(row->fields[JOB_STATE], "RUNNING") == 0))
            task = own;
        if (listed == 1 || strcmp(own, name) == 0 || strcmp(row->fields[JOB_ID], name) == 0 ||
            text_starts_with(own, as_whole))
            lookup->jobs.rows.items[kept++] = *row;
    }
    lookup->jobs.rows.count = kept;
    if (task && listed > 1 && !lookup->question->is_task_id)
        return error_set(error, "Slurm job %s is an array; name one of its tasks, such as %s", name,
                         strchr(task, '[') ? "one that `squeue --array` lists" : task);
    return kept || error_set(error, "Slurm knows no job %s; `squeue --me` lists yours", name);
}

static bool check_running(const struct lookup *lookup, const struct row *row, struct error *error)
{
    const char *state = row->fields[JOB_STATE];
    if (strcmp(state, "RUNNING") == 0)
        return true;
    lookup->job->is_pending = strcmp(state, "PENDING") == 0 || strcmp(state, "CONFIGURING") == 0 ||
                              text_starts_with(state, "REQUEUE");
    if (lookup->job->is_pending) {
        error_set(error, "Slurm job %s has not started (%s: %s)", lookup->name, state,
                  row->fields[JOB_REASON]);
        return lookup->question->may_wait ? false
                                          : error_advise(error, "add --wait to wait for it");
    }
    if (strcmp(state, "SUSPENDED") == 0 || strcmp(state, "STOPPED") == 0)
        return error_set(error, "Slurm job %s is %s; try again when it runs", lookup->name, state);
    error_set(error, "Slurm job %s has ended (%s)", lookup->name, state);
    return error_advise(error,
                        "to keep a profile of the next, start its tasks with `srun sidelight "
                        "run -o out/%%j/%%r -- COMMAND`");
}

/* `list` is such as "n[1-3],gpu7". */
static bool add_nodes(struct lookup *lookup, const char *list, int het_group, struct error *error)
{
    SCOPED(table_deinit) struct table names = {0};
    if (!ask(&lookup->asker, (const char *[]){"scontrol", "show", "hostnames", list, NULL}, &names,
             error))
        return false;
    struct slurm_job *job = lookup->job;
    size_t before = job->nodes.count;
    VECTOR_EACH (row, &names.rows) {
        size_t same = 0;
        while (same < before && strcmp(job->nodes.items[same].name, row->fields[0]) != 0)
            same++;
        if (same == before)
            VECTOR_PUSH(&job->nodes,
                        (struct slurm_node){heap_copy_string(row->fields[0]), het_group});
    }
    return true;
}

static bool list_steps(const struct asker *asker, const char *ids, struct table *steps,
                       struct error *error)
{
    SCOPED_FREE char *jobs = heap_format("--jobs=%s", ids);
    const char *words[] = {"squeue", "--noheader", "--all", "--steps", jobs, STEP_FORMAT, NULL};
    return ask(asker, words, steps, error);
}

static bool add_part(struct lookup *lookup, const struct row *part, struct error *error)
{
    const char *plus = strchr(part->fields[JOB_NAME], '+');
    int64_t group = -1;
    if (plus && !text_to_integer(plus + 1, &group))
        group = -1;
    const char *id = part->fields[plus ? JOB_ID : JOB_NAME];
    buffer_format(&lookup->job->parts, "%s%s", lookup->job->parts.length ? "," : "", id);
    if (strcmp(lookup->step, ".batch") == 0)
        return group > 0 || add_nodes(lookup, part->fields[JOB_BATCH_HOST], (int)group, error);
    if (!*lookup->step || lookup->question->may_wait)
        return add_nodes(lookup, part->fields[JOB_NODES], (int)group, error);

    SCOPED(table_deinit) struct table steps = {0};
    if (!list_steps(&lookup->asker, id, &steps, error))
        return false;
    VECTOR_EACH (step, &steps.rows)
        if (text_ends_with(step->fields[STEP_NAME], lookup->step))
            return add_nodes(lookup, step->fields[STEP_NODES], (int)group, error);
    return true;
}

bool slurm_job_find(struct slurm_job *job, const struct slurm_question *question,
                    struct error *error)
{
    slurm_job_deinit(job);
    int length = (int)strcspn(question->wanted, ".");
    SCOPED(lookup_deinit)
    struct lookup lookup = {job,
                            question,
                            heap_format("%.*s", length, question->wanted),
                            question->wanted + length,
                            {question->patience, &job->was_interrupted}};
    SCOPED_FREE char *jobs = heap_format("--jobs=%s", lookup.name);
    const char *words[] = {"squeue", "--noheader", "--all", "--states=all", jobs, JOB_FORMAT, NULL};
    if ((!ask(&lookup.asker, words, &lookup.jobs, error) &&
         !strstr(error->message, "Invalid job id")) ||
        !choose_rows(&lookup, error))
        return false;
    VECTOR_EACH (part, &lookup.jobs.rows)
        if (!check_running(&lookup, part, error) || !add_part(&lookup, part, error))
            return false;
    if (!job->nodes.count)
        return error_set(error,
                         "no step %s is running; `squeue --steps --jobs=%s` lists those that "
                         "are, and --wait waits for one",
                         question->wanted, lookup.name);

    /* All parts of a heterogeneous job go by the number of the first. */
    const char *const *fields = lookup.jobs.rows.items[0].fields;
    const char *id = fields[strchr(fields[JOB_NAME], '+') ? JOB_NAME : JOB_ID];
    job->id = heap_format("%.*s", (int)strcspn(id, "+"), id);
    job->target = heap_format("%s%s", job->id, lookup.step);
    int64_t uid = -1;
    if (text_to_integer(fields[JOB_UID], &uid) && uid != getuid())
        job->owner = heap_copy_string(fields[JOB_USER]);
    return true;
}

bool slurm_job_cancel_steps(const struct slurm_job *job, const char *name, uint64_t patience,
                            struct error *error)
{
    struct asker asker = {patience, &(bool){false}};
    SCOPED(table_deinit) struct table steps = {0};
    if (!list_steps(&asker, buffer_string(&job->parts), &steps, error))
        return false;
    SCOPED(gather_words_deinit) gather_words words = {0};
    gather_words_add(&words, "scancel");
    gather_words_add(&words, "--quiet");
    size_t fixed = words.count;
    /* An id without a step would cancel the job itself. */
    VECTOR_EACH (step, &steps.rows)
        if (strcmp(step->fields[STEP_PROGRAM], name) == 0 && strchr(step->fields[STEP_NAME], '.'))
            gather_words_add(&words, "%s", step->fields[STEP_NAME]);
    SCOPED(table_deinit) struct table nothing = {0};
    return words.count == fixed || ask(&asker, (const char *const *)words.items, &nothing, error);
}
