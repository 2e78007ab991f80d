#include "cli/kubectl/fleet.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/gather/sources.h"
#include "cli/message.h"
#include "cli/sampling_options.h"

enum {
    DEFAULT_PARALLEL = 64,
    MOST_PARALLEL = 4096,
    LONGEST_KEEP_SECONDS = 86400,
    SPARE_PATIENCE_SECONDS = 60,
};

const struct option_spec option_pod_container = {
    "container", 'c', "NAME", "The container in each pod; kubectl's default otherwise", NULL};
const struct option_spec option_image = {
    "image", 0, "IMAGE", "One with a shell, such as busybox; the container's own by default", NULL};
const struct option_spec option_privilege = {"privilege", 0, "LEVEL",
                                             "What the added container may do", privilege_name};
const struct option_spec option_parallel = {"parallel", 0, "COUNT", "Pods at a time; 64 by default",
                                            NULL};
const struct option_spec option_keep = {
    "keep", 0, "SECONDS", "Leave the added container for this long, for later commands", NULL};
const struct option_spec option_dry_run = {"dry-run", 0, NULL,
                                           "Print the calls to kubectl, and change nothing", NULL};

static bool check_pods(const struct arguments *arguments, struct error *error)
{
    const char *selector = arguments_value(arguments, &option_selector);
    if (selector && arguments->operands.count)
        return error_set(error, "both -l and the pod \"%s\" were given; give one of them",
                         arguments->operands.items[0]);
    if (selector ? !*selector : !arguments->operands.count)
        return error_set(error, "no pod was given; name one, or several with -l SELECTOR");
    VECTOR_EACH (operand, &arguments->operands) {
        const char *name = text_base_name(*operand);
        bool is_pod = name == *operand || text_starts_with(*operand, "pod/") ||
                      text_starts_with(*operand, "pods/") || text_starts_with(*operand, "po/");
        if (!is_pod || !*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
            return error_set(error, "\"%s\" is not a pod's name; name one, or give -l SELECTOR",
                             *operand);
    }
    return true;
}

static bool parse_engine(struct pod_wishes *wishes, const struct arguments *arguments,
                         struct error *error)
{
    size_t engine = ENGINE_AUTO;
    if (!arguments_choice(arguments, &option_engine, &engine, error))
        return false;
    wishes->kernel = arguments_count(arguments, &option_kernel);
    bool wants_events = wishes->kernel || arguments_count(arguments, &option_native) ||
                        arguments_count(arguments, &option_plumbing) ||
                        arguments_count(arguments, &option_sampled_event);
    if (engine == ENGINE_BPF || (engine == ENGINE_AUTO && wants_events))
        wishes->for_engine = PRIVILEGE_BPF;
    else if (engine == ENGINE_PERF || (engine != ENGINE_PTRACE && wants_events))
        wishes->for_engine = PRIVILEGE_PERF;
    return true;
}

bool fleet_init(struct fleet *fleet, const struct arguments *arguments, struct error *error)
{
    *fleet = (struct fleet){arguments,
                            {.container = arguments_value(arguments, &option_pod_container),
                             .image = arguments_value(arguments, &option_image)},
                            .is_dry = arguments_count(arguments, &option_dry_run)};
    double parallel = DEFAULT_PARALLEL;
    double keep = 0;
    size_t privilege = PRIVILEGE_AUTO;
    if (!check_pods(arguments, error) || !parse_engine(&fleet->wishes, arguments, error) ||
        !arguments_number(arguments, &option_parallel, 1, MOST_PARALLEL, &parallel, error) ||
        !arguments_number(arguments, &option_keep, 0, LONGEST_KEEP_SECONDS, &keep, error) ||
        !arguments_choice(arguments, &option_privilege, &privilege, error) ||
        !kubectl_executable_check_given(arguments, error))
        return false;
    fleet->parallel = (size_t)parallel;
    fleet->wishes.keep = (unsigned)keep;
    fleet->wishes.forced = (enum privilege)privilege;
    return true;
}

void fleet_deinit(struct fleet *fleet)
{
    VECTOR_EACH (item, &fleet->trips) {
        struct trip *trip = *item;
        if (fleet->is_dry)
            gather_source_destroy(trip->source);
        gather_source_destroy(trip->errand);
        pod_deinit(&trip->pod);
        buffer_deinit(&trip->calls);
        free(trip->container);
        free(trip->executable.path);
        free(trip->remote_path);
        free(trip);
    }
    VECTOR_DEINIT(&fleet->trips);
    tree_destroy(&fleet->list);
}

static bool list_pods(struct fleet *fleet, struct error *error)
{
    SCOPED(gather_words_deinit) gather_words words = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    kubectl_call_list(&words, fleet->arguments);
    if (fleet->is_dry) {
        kubectl_call_quote(&text, &words, NULL);
        fputs(buffer_string(&text), stdout);
    }
    struct gather_source *source = gather_source_create("kubectl");
    const char *activity = fleet->gather->activity;
    fleet->gather->activity = NULL;
    /* It is not quiet, since this is where a login may ask for something. */
    gather_start(fleet->gather, &(struct gather_command){words.items, &source, 1});
    gather_run(fleet->gather);
    fleet->gather->activity = fleet->is_dry ? NULL : activity;
    bool answered = source->state == GATHER_ANSWERED
                        ? gather_read(source, &text, error)
                        : kubectl_explain(error, "get the pods", source->reason);
    gather_source_destroy(source);
    fleet->list = answered && text.length ? yajl_tree_parse(text.data, NULL, 0) : NULL;
    return answered && (fleet->list || !text.length ||
                        error_set(error, "cannot get the pods: kubectl did not print JSON"));
}

/* `object` is NULL for a pod that does not exist. */
static void add_trip(struct fleet *fleet, const char *name, yajl_val object)
{
    VECTOR_EACH (other, &fleet->trips)
        if (strcmp((*other)->source->name, name) == 0)
            return;
    struct trip *trip = heap_allocate(1, sizeof *trip);
    *trip = (struct trip){fleet, .errand = gather_source_create(name)};
    trip->source =
        fleet->is_dry ? gather_source_create(name) : gather_add_source(fleet->gather, name);
    trip->source->context = trip;
    VECTOR_PUSH(&fleet->trips, trip);
    struct error error;
    if (!object)
        error_set(&error, "there is no such pod; check its name, -n and --context");
    if (!object || !pod_init(&trip->pod, object, &fleet->wishes, &error)) {
        gather_fail(trip->source, "%s", error.message);
        trip->step = STEP_OVER;
    }
}

/* Returns how many pods can be tried. A selector also finds those that have done their work. */
static size_t add_trips(struct fleet *fleet)
{
    const struct arguments *arguments = fleet->arguments;
    yajl_val items = tree_at(fleet->list, "items");
    size_t finished = 0;
    for (size_t i = 0; items ? tree_item(items, i) != NULL : !i; i++) {
        yajl_val object = items ? tree_item(items, i) : fleet->list;
        const char *name = tree_string(object, "metadata name");
        const char *phase = tree_string(object, "status phase");
        if (!arguments->operands.count && phase && strcmp(phase, "Succeeded") == 0)
            finished++;
        else if (name)
            add_trip(fleet, name, object);
    }
    VECTOR_EACH (operand, &arguments->operands)
        add_trip(fleet, text_base_name(*operand), NULL);
    if (finished)
        message_print("left out %zu pod%s finished", finished,
                      finished == 1 ? " that has" : "s that have");
    size_t count = 0;
    VECTOR_EACH (trip, &fleet->trips)
        count += (*trip)->step == STEP_QUEUED;
    return count;
}

bool fleet_tick(void *context)
{
    struct fleet *fleet = context;
    const struct gather *gather = fleet->gather;
    uint64_t now = clock_now();
    size_t busy = 0;
    size_t preparing = 0;
    bool is_late = gather->interruptions;
    VECTOR_EACH (item, &fleet->trips) {
        struct trip *trip = *item;
        if (trip->due && now >= trip->due)
            trip_watch(trip);
        busy += trip->step > STEP_QUEUED && trip->step < STEP_OVER;
        preparing += trip->step > STEP_QUEUED && trip->step < STEP_READY;
        /* Once some have started, waiting is of no more use. */
        is_late |= trip->step == STEP_RUN ||
                   (trip->step == STEP_READY && now > trip->since + gather->patience);
    }
    size_t begun = 0;
    VECTOR_EACH (trip, &fleet->trips) {
        if ((*trip)->step == STEP_READY && (!preparing || is_late)) {
            trip_run(*trip);
        } else if ((*trip)->step == STEP_QUEUED && !busy && begun < fleet->parallel) {
            trip_begin(*trip);
            begun++;
        }
    }
    return busy || begun;
}

static int finish_dry_run(struct fleet *fleet)
{
    int status = EXIT_DONE;
    gather_run(fleet->gather);
    VECTOR_EACH (item, &fleet->trips) {
        const struct trip *trip = *item;
        fputs(buffer_string(&trip->calls), stdout);
        if (trip->source->state == GATHER_FAILED) {
            message_print("pod %s: %s", trip->source->name, trip->source->reason);
            status = EXIT_FAILED;
        }
    }
    return status;
}

int fleet_start(void *context, struct gather *gather, char *const *words)
{
    struct fleet *fleet = context;
    struct error error;
    fleet->gather = gather;
    fleet->words = words;
    fleet->wishes.patience = (unsigned)(2 * gather->patience / SECOND) + SPARE_PATIENCE_SECONDS;
    gather->running_limit = 2 * fleet->parallel;
    if (!list_pods(fleet, &error))
        return message_failure(&error);
    size_t count = add_trips(fleet);
    if (!fleet->trips.count) {
        message_print("found no running pod with %s; check the selector, -n and --context",
                      arguments_value(fleet->arguments, &option_selector));
        return EXIT_FAILED;
    }
    if (count > fleet->parallel && fleet->endless) {
        message_print("there are %zu pods and --parallel is %zu, so the rest would never have "
                      "their turn; give --parallel %zu%s",
                      count, fleet->parallel, count, fleet->labels ? ", or -d" : "");
        return EXIT_USAGE;
    }
    if (count > fleet->parallel && fleet->labels)
        message_print("taking %zu pods %zu at a time; --parallel %zu would cover one period", count,
                      fleet->parallel, count);
    gather->tick = fleet_tick;
    gather->tick_context = fleet;
    return fleet->is_dry ? finish_dry_run(fleet) : EXIT_DONE;
}
