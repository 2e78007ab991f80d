#include "cli/gather/commands.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/dump/dump.h"
#include "cli/dump/wire.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/output_name.h"
#include "cli/record.h"
#include "profile/slr_format.h"

#define LONGEST_TIMEOUT_SECONDS 86400

const struct option_spec option_timeout = {
    "timeout", 0, "SECONDS", "Give up on a node or pod that is silent this long; 30 by default",
    NULL};

bool gather_parse_timeout(const struct arguments *arguments, uint64_t *patience,
                          struct error *error)
{
    double seconds = clock_seconds(GATHER_PATIENCE);
    bool parsed =
        arguments_number(arguments, &option_timeout, 1, LONGEST_TIMEOUT_SECONDS, &seconds, error);
    *patience = parsed ? (uint64_t)(seconds * (double)SECOND) : 0;
    return parsed;
}

/* One command's way there and back. */
struct inquiry {
    const struct gather_transport *transport;
    struct gather gather;
    gather_words given; /* The options, as the command itself would take them. */
    struct arguments arguments;
    gather_words remote;
    gather_words failures;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
    gather_deinit(&inquiry->gather);
    arguments_deinit(&inquiry->arguments);
    gather_words_deinit(&inquiry->given);
    gather_words_deinit(&inquiry->remote);
    gather_words_deinit(&inquiry->failures);
}

static bool has_name(const struct option_spec *const *specs, const char *name)
{
    while (*specs && strcmp((*specs)->name, name) != 0)
        specs++;
    return *specs;
}

static bool is_own(const struct gather_transport *transport, const struct option_spec *spec)
{
    const struct option_spec *const *own = transport->own_options;
    while (own && *own && *own != spec)
        own++;
    return own && *own;
}

static bool inquiry_init(struct inquiry *inquiry, const struct command *command,
                         const struct arguments *arguments,
                         const struct gather_transport *transport, struct error *error)
{
    const struct option_spec *const kept_here[] = {&option_record_output, &option_format,
                                                   &option_timeout, NULL};
    *inquiry = (struct inquiry){transport, .arguments = {command, .argv = arguments->argv}};
    gather_init(&inquiry->gather, transport->noun);
    gather_words_add(&inquiry->given, "%s", command->name);
    gather_words_add(&inquiry->remote, "%s", command->name);
    gather_words_add(&inquiry->remote, "--%s", option_gathered.name);
    VECTOR_EACH (given, &arguments->options) {
        const char *name = given->spec->name;
        if (is_own(transport, given->spec) || !has_name(command->options, name))
            continue;
        SCOPED_FREE char *word =
            given->value ? heap_format("--%s=%s", name, given->value) : heap_format("--%s", name);
        gather_words_add(&inquiry->given, "%s", word);
        if (!has_name(kept_here, name))
            gather_words_add(&inquiry->remote, "%s", word);
    }
    return arguments_parse(&inquiry->arguments, inquiry->given.items + 1, error) &&
           gather_parse_timeout(arguments, &inquiry->gather.patience, error);
}

/* `duration` is 0 if there is no telling. */
static int run_inquiry(struct inquiry *inquiry, const struct targets *targets, uint64_t duration)
{
    struct gather *gather = &inquiry->gather;
    if (duration && (!targets->waits || targets->patience))
        gather->duration = duration + targets->patience;
    int status =
        inquiry->transport->start(inquiry->transport->context, gather, inquiry->remote.items);
    if (status != EXIT_DONE)
        return status;
    /* Where only some will ever have the job, the others must not wait for ever. */
    if (targets->waits && gather->expects_empty)
        gather->lag = duration + gather->patience / 3;
    gather_run(gather);
    VECTOR_EACH (item, &gather->sources) {
        struct gather_source *source = *item;
        if (!source->has_started && source->state != GATHER_FAILED)
            gather_fail(source, "Sidelight was not started there");
        if (!source->has_started)
            source->length = 0;
    }
    return EXIT_DONE;
}

/* Names those that gave nothing. Returns whether any gave something. */
static bool tell_of_absent(struct inquiry *inquiry, bool has_any)
{
    SCOPED(gather_words_deinit) gather_words empty = {0};
    gather_describe(&inquiry->gather, GATHER_FAILED, &inquiry->failures);
    if (!inquiry->gather.expects_empty || !has_any)
        gather_describe(&inquiry->gather, GATHER_EMPTY, &empty);
    VECTOR_EACH (sentence, &empty)
        message_print("%s%s", has_any ? "warning: " : "", *sentence);
    VECTOR_EACH (sentence, &inquiry->failures)
        message_print("%s%s", has_any ? "warning: " : "", *sentence);
    if (!has_any && !empty.count && !inquiry->failures.count)
        message_print("no %s has sent anything", inquiry->gather.noun);
    return has_any;
}

static void list_recordings(const struct gather *gather, struct inputs *inputs)
{
    VECTOR_EACH (item, &gather->sources) {
        struct gather_source *source = *item;
        if (source->length <= SLR_HEADER_SIZE + sizeof(struct slr_block_header)) {
            source->length = 0;
            continue;
        }
        VECTOR_PUSH(&inputs->all,
                    (struct recording_input){heap_copy_string(source->name), source->output});
        source->output = -1;
    }
    inputs->name = heap_format("the recording of %zu %s%s", inputs->all.count, gather->noun,
                               inputs->all.count == 1 ? "" : "s");
}

static int write_recordings(struct inquiry *inquiry, const struct render_request *request,
                            struct output *output, const char *path)
{
    const struct gather *gather = &inquiry->gather;
    SCOPED(inputs_deinit) struct inputs inputs = {0};
    list_recordings(gather, &inputs);
    size_t count = inputs.all.count;
    if (!tell_of_absent(inquiry, count))
        return EXIT_FAILED;
    VECTOR_EACH (sentence, &inquiry->failures)
        VECTOR_PUSH(&inputs.all,
                    (struct recording_input){heap_copy_string(""), -1, .absence = *sentence});
    struct error error;
    struct render_totals totals;
    if (!render_inputs(&inputs, request, output, &totals, &error))
        return message_failure(&error);
    message_print("wrote %s with %" PRIu64 " samples from %zu of %zu %s%s; %" PRIu64 " were lost",
                  strcmp(path, "-") == 0 ? "standard output" : path, totals.samples,
                  count - totals.failures, gather->sources.count, gather->noun,
                  gather->sources.count == 1 ? "" : "s", totals.lost);
    if (!totals.samples && request->options.view.flags & SAMPLE_RUNNING)
        message_print("no thread was running; --idle shows where they wait");
    return inquiry->failures.count || totals.failures ? EXIT_FAILED : EXIT_DONE;
}

static char *name_output(const struct inquiry *inquiry, struct sampling *sampling,
                         const struct format *format)
{
    const char *pattern = arguments_value(&inquiry->arguments, &option_record_output);
    sampling->identity.values[IDENTITY_JOB] = heap_copy_string(inquiry->transport->job);
    VECTOR_PUSH(&sampling->targets.found, (struct target){getpid()});
    SCOPED_FREE char *job = output_name_expand("%j", sampling);
    return pattern ? output_name_expand(pattern, sampling) : record_default_path(job, format);
}

int gather_record(const struct arguments *arguments, const struct gather_transport *transport)
{
    struct error error;
    SCOPED(inquiry_deinit) struct inquiry inquiry;
    SCOPED(sampling_deinit) struct sampling sampling = {0};
    struct render_request request = {0};
    if (!inquiry_init(&inquiry, &command_record, arguments, transport, &error) ||
        !record_parse(&sampling, &request, &inquiry.arguments, &error))
        return message_usage(&error);
    request.options.processes = sampling.targets.subprocesses;
    SCOPED_FREE char *path = name_output(&inquiry, &sampling, request.format);
    SCOPED(output_deinit) struct output output = {0};
    if (!output_open(&output, path, &error) ||
        !render_check_output(request.format, &output, &error))
        return message_failure(&error);

    gather_words_add(&inquiry.remote, "--%s=-", option_record_output.name);
    gather_words_add(&inquiry.remote, "--%s=%s", option_format.name, format_slr.name);
    if (!sampling.recorder.keeps_source)
        gather_words_add(&inquiry.remote, "--%s", option_no_source.name);
    inquiry.gather.scratch = path;
    inquiry.gather.activity = "Sampling";
    int status = run_inquiry(&inquiry, &sampling.targets, sampling.recorder.duration);
    return status != EXIT_DONE || !inquiry.gather.sources.count
               ? status
               : write_recordings(&inquiry, &request, &output, path);
}

static bool take_dump(const struct gather *gather, struct gather_source *source, struct dump *dump,
                      struct dump_groups *groups)
{
    struct error error;
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    struct dump_origin origin = {gather->noun, source->name, gather->sources.count > 1};
    if (source->state == GATHER_ANSWERED && !(gather_read(source, &bytes, &error) &&
                                              dump_wire_read(&bytes, origin, dump, groups, &error)))
        gather_fail(source, "%s", error.message);
    if (source->state != GATHER_ANSWERED)
        source->length = 0;
    return source->state == GATHER_ANSWERED;
}

int gather_dump(const struct arguments *arguments, const struct gather_transport *transport)
{
    struct error error;
    SCOPED(inquiry_deinit) struct inquiry inquiry;
    SCOPED(dump_request_deinit) struct dump_request request = {0};
    if (!inquiry_init(&inquiry, &command_dump, arguments, transport, &error) ||
        !dump_parse(&request, &inquiry.arguments, &error))
        return message_usage(&error);
    if (request.core) {
        error_set(&error, "--core reads a file here, not on a %s; use `sidelight dump --core`",
                  transport->noun);
        return message_usage(&error);
    }
    inquiry.gather.activity = "Looking";
    int status = run_inquiry(&inquiry, &request.sampling.targets, request.group_duration + SECOND);
    if (status != EXIT_DONE || !inquiry.gather.sources.count)
        return status;

    SCOPED(dump_deinit) struct dump dump;
    dump_init(&dump, request.options);
    dump.origin_key = transport->noun;
    SCOPED(dump_groups_deinit) struct dump_groups groups = {0};
    bool has_any = false;
    VECTOR_EACH (source, &inquiry.gather.sources)
        has_any |= take_dump(&inquiry.gather, *source, &dump, &groups);
    if (!tell_of_absent(&inquiry, has_any))
        return EXIT_FAILED;
    VECTOR_EACH (source, &inquiry.gather.sources)
        if ((*source)->state == GATHER_FAILED)
            VECTOR_PUSH(&groups.unanswered.all, (*source)->name);
    status = dump_print(&request, &dump, &groups);
    return inquiry.failures.count ? EXIT_FAILED : status;
}
