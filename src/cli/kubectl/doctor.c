/* kubectl sidelight doctor: each pod's own report, and what stood in the way of the others. */
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/kubectl/fleet.h"
#include "cli/kubectl/kubectl.h"
#include "cli/message.h"
#include "cli/targets.h"

/* `doctor` writes its report and then fails, if the job cannot be profiled. */
static bool read_report(const struct gather_source *source, struct buffer *report)
{
    struct error ignored;
    return source->has_started && source->length && source->status >= 0 &&
           gather_read(source, report, &ignored);
}

static void write_text(const struct trip *trip, bool is_first)
{
    SCOPED(buffer_deinit) struct buffer report = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "%sPod %s", is_first ? "" : "\n", trip->source->name);
    if (read_report(trip->source, &report)) {
        SCOPED_FREE char *who = pod_describe(&trip->pod, trip->pod.ladder.items[trip->rung]);
        buffer_format(&text, ", container %s, seen by %s\n", trip->pod.container, who);
        for (char *rest = report.data, *line; (line = strsep(&rest, "\n")) && (*line || rest);) {
            buffer_add_byte(&text, '\n');
            text_add_printable(&text, line);
        }
    } else {
        buffer_add_string(&text, "\nNothing will be recorded: ");
        text_add_printable(&text, trip->source->reason ? trip->source->reason : "no answer");
    }
    puts(buffer_string(&text));
}

static void write_json(struct json_writer *json, const struct trip *trip)
{
    const struct gather_source *source = trip->source;
    SCOPED(buffer_deinit) struct buffer report = {0};
    SCOPED(tree_destroy)
    yajl_val tree = read_report(source, &report) ? yajl_tree_parse(report.data, NULL, 0) : NULL;
    json_begin_object(json);
    json_string(json_key(json, "pod"), source->name);
    json_string(json_key(json, "namespace"), trip->pod.namespace);
    json_string(json_key(json, "container_name"), trip->pod.container);
    json_boolean(json_key(json, "can_profile"), source->state == GATHER_ANSWERED);
    json_string(json_key(json, "privilege"),
                tree ? privilege_name(trip->pod.ladder.items[trip->rung].privilege) : NULL);
    json_string(json_key(json, "problem"), tree ? NULL : source->reason);
    if (tree)
        json_verbatim(json_key(json, "doctor"), report.data,
                      report.length - (report.data[report.length - 1] == '\n'));
    else
        json_null(json_key(json, "doctor"));
    json_end_object(json);
}

static int write_reports(const struct fleet *fleet, bool as_json)
{
    int status = EXIT_DONE;
    struct json_writer json = {.stream = stdout, .pretty = true};
    if (as_json)
        json_begin_array(&json);
    VECTOR_EACH (trip, &fleet->trips) {
        if (as_json)
            write_json(&json, *trip);
        else
            write_text(*trip, trip == fleet->trips.items);
        status = (*trip)->source->state == GATHER_ANSWERED ? status : EXIT_FAILED;
    }
    if (as_json)
        json_end_array(&json);
    else if (status == EXIT_DONE && !fleet->wishes.forced)
        puts("\n--native asks for more privilege by itself; --privilege bpf shows what it would "
             "get.");
    return status;
}

int kubectl_doctor(const struct arguments *arguments)
{
    struct error error;
    SCOPED(fleet_deinit) struct fleet fleet = {0};
    SCOPED(gather_deinit) struct gather gather;
    SCOPED(gather_words_deinit) gather_words remote = {0};
    SCOPED(arguments_deinit) struct arguments local = {0};
    SCOPED(targets_deinit) struct targets targets = {0};
    if (!kubectl_prepare(arguments, &gather, &remote, &local, &error) ||
        !fleet_init(&fleet, arguments, &error) ||
        !targets_parse(&targets, TARGETS_TO_EXAMINE, &local, &error))
        return message_usage(&error);
    fleet.wishes.examines = true;
    gather.activity = "Looking";
    int status = fleet_start(&fleet, &gather, remote.items);
    if (status != EXIT_DONE || fleet.is_dry)
        return status;
    gather_run(&gather);
    bool as_json = false;
    VECTOR_EACH (given, &local.options)
        as_json |= strcmp(given->spec->name, "json") == 0;
    return write_reports(&fleet, as_json);
}
