/* sidelight ps: what can be profiled here, and whose it is. */
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/process_table.h"
#include "cli/target_search.h"
#include "formats/json_writer.h"

enum {
    PROBLEMS_SHOWN = 3
};

static const struct option_spec option_json = {"json", 'j', NULL, "Write JSON", NULL};

struct listing {
    struct targets targets;
    bool as_json;
};

static void listing_deinit(struct listing *listing)
{
    targets_deinit(&listing->targets);
}

/* People get the processes above those that were found too, which show how they were started. */
static void fill_table(struct listing *listing, struct process_table *table)
{
    struct census *census = &listing->targets.census;
    struct resident *first = census->residents.items;
    SCOPED_FREE bool *shown = heap_allocate(census->residents.count + 1, sizeof *shown);
    VECTOR_EACH (target, &listing->targets.found) {
        struct resident *found = census_find(census, target->pid);
        for (struct resident *below = found; below < found->end && listing->targets.subprocesses;
             below++)
            shown[below - first] |= census_examine(census, below);
        shown[found - first] = true;
    }
    for (size_t i = census->residents.count; i-- > 0 && !listing->as_json;)
        if (shown[i] && first[i].parent)
            shown[first[i].parent - first] = true;
    for (size_t i = 0; i < census->residents.count; i++) {
        if (!shown[i])
            continue;
        census_examine(census, &first[i]);
        process_table_add(table, &first[i]);
    }
}

static void write_measure(struct json_writer *json, double value, double steps)
{
    if (value < 0)
        json_null(json);
    else
        json_number(json, (double)(int64_t)(value * steps + 0.5) / steps);
}

static void write_row(struct json_writer *json, const struct process_row *row)
{
    const struct resident *resident = row->resident;
    json_begin_object(json);
    json_integer(json_key(json, "pid"), resident->pid);
    json_integer(json_key(json, "ppid"), resident->parent_pid);
    json_string(json_key(json, "command"), resident->command);
    json_string(json_key(json, "runtime"), resident->runtime.name);
    json_begin_object(json_key(json, "labels"));
    for (size_t key = 0; key < IDENTITY_KEYS; key++)
        if (resident->identity.values[key])
            json_string(json_key(json, identity_label((enum identity_key)key)),
                        resident->identity.values[key]);
    json_end_object(json);
    write_measure(json_key(json, "cpu_percent"), 100 * row->cpu_share, 1);
    write_measure(json_key(json, "cpu_seconds"), row->cpu_seconds, 1000);
    json_unsigned(json_key(json, "rss_bytes"), resident->rss_bytes);
    const struct error *problem = resident->runtime.problem;
    json_string(json_key(json, "problem"), problem ? problem->message : NULL);
    json_end_object(json);
}

static void write_json(const struct process_table *table)
{
    struct json_writer json = {.stream = stdout, .pretty = true};
    json_begin_array(&json);
    VECTOR_EACH (row, &table->rows)
        write_row(&json, row);
    json_end_array(&json);
}

static void explain_marks(const struct process_table *table)
{
    size_t count = 0;
    fflush(stdout);
    VECTOR_EACH (row, &table->rows)
        if (row->resident->runtime.problem && count++ < PROBLEMS_SHOWN)
            message_print("(!) %s", row->resident->runtime.problem->message);
    if (count > PROBLEMS_SHOWN)
        message_print("(!) `sidelight doctor -p PID` explains the other %zu",
                      count - PROBLEMS_SHOWN);
}

static int list(void *context)
{
    struct listing *listing = context;
    SCOPED(process_table_deinit) struct process_table table = {0};
    fill_table(listing, &table);
    process_table_measure(&table);
    if (listing->as_json) {
        write_json(&table);
    } else if (table.rows.count) {
        process_table_print(&table, stdout);
        explain_marks(&table);
    }
    if (!table.rows.count) {
        struct error error;
        target_search_explain(&listing->targets, &error);
        message_print("%s", error.message);
    }
    return EXIT_DONE;
}

static int run_ps(const struct arguments *arguments)
{
    SCOPED(listing_deinit)
    struct listing listing = {.as_json = arguments_count(arguments, &option_json)};
    struct error error;
    if (!targets_parse(&listing.targets, TARGETS_TO_LIST, arguments, &error))
        return message_usage(&error);
    return targets_visit(&listing.targets, list, &listing);
}

const struct command command_ps = {
    .name = "ps",
    .summary = "List what can be profiled here, and whose it is",
    .usage = "[OPTIONS] [TARGET]",
    .description =
        "Shows the Python and Java processes in sight, below those that started them, with\n"
        "their container, pod and job. CPU is measured over a tenth of a second. A process\n"
        "that is marked (!) cannot be profiled as things are, and a message says why.\n"
        "\n"
        "With a target, it shows what that target selects. Of a job's environment, only\n"
        "the variables that name the job are shown. Secrets in command lines are masked.\n",
    .examples = "# What is there?\n"
                "sidelight ps\n"
                "# The ranks of a Slurm job on this node, for a script\n"
                "sidelight ps --slurm-job 812 --json\n",
    .options = (const struct option_spec *const[]){TARGET_OPTIONS, &option_subprocesses,
                                                   &option_json, NULL},
    .run = run_ps,
};
