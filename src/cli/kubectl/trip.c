/*
 * One pod's steps. Each is a call to kubectl, whose end starts the next.
 *
 * An ephemeral container can never be taken out of a pod's spec, so whatever can be known is found
 * out before one is added. An offer that the API server refuses leaves no trace.
 */
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/kubectl/fleet.h"
#include "cli/message.h"
#include "cli/sampling_options.h"

#define SHORTEST_PAUSE (100 * MILLISECOND)
#define TIME_TO_CLEAN_UP (15 * SECOND)

static void take_answer(struct gather *gather, const struct gather_command *command);

static void enter(struct trip *trip, enum step step)
{
    trip->step = step;
    trip->since = clock_now();
}

static struct rung rung_of(const struct trip *trip)
{
    return trip->pod.ladder.items[trip->rung];
}

/* A dry run makes only the calls that it is `needed` for. Returns whether this one was made. */
static bool call(struct trip *trip, const gather_words *words, struct gather_command command,
                 bool is_needed)
{
    if (trip->fleet->is_dry)
        kubectl_call_quote(&trip->calls, words, command.feed);
    if (trip->fleet->is_dry && !is_needed)
        return false;
    command.argv = words->items;
    command.sources = command.is_relayed ? &trip->source : &trip->errand;
    command.source_count = 1;
    command.is_quiet = true;
    command.ended = trip->step == STEP_OVER ? NULL : take_answer;
    command.context = trip;
    gather_start(trip->fleet->gather, &command);
    return true;
}

static void call_script(struct trip *trip, const char *container, const char *script,
                        const char *argument, struct gather_command command)
{
    SCOPED(gather_words_deinit) gather_words words = {0};
    kubectl_call_exec(&words, trip->fleet->arguments, &trip->pod, container, command.feed);
    kubectl_add_script(&words, script);
    if (argument)
        gather_words_add(&words, "%s", argument);
    call(trip, &words, command, false);
}

/* Should this fail, the keeper ends by itself. */
static void finish(struct trip *trip)
{
    enter(trip, STEP_OVER);
    if (trip->is_running)
        call_script(trip, trip->container, kubectl_script_release, NULL,
                    (struct gather_command){.patience = TIME_TO_CLEAN_UP, .is_cleanup = true});
}

static void fail(struct trip *trip, const struct error *error)
{
    gather_fail(trip->source, "%s", error->message);
    finish(trip);
}

static void fail_call(struct trip *trip, const char *action)
{
    struct error error;
    kubectl_explain(&error, action, trip->errand->reason);
    fail(trip, &error);
}

static bool find_executable(struct trip *trip, struct error *error)
{
    const struct kubectl_probe *probe = &trip->pod.probe;
    return trip->executable.path ||
           kubectl_executable_find(&trip->executable, *probe->machine ? probe->machine : NULL,
                                   trip->fleet->arguments, error);
}

static void upload(struct trip *trip)
{
    struct error error;
    if (!find_executable(trip, &error)) {
        fail(trip, &error);
        return;
    }
    SCOPED_FREE char *size = heap_format("%" PRIu64, trip->executable.size);
    enter(trip, STEP_UPLOAD);
    call_script(trip, trip->container, kubectl_script_upload, size,
                (struct gather_command){.feed = trip->executable.path});
    if (trip->fleet->is_dry) {
        trip->remote_path = heap_copy_string("/tmp/sidelight");
        enter(trip, STEP_READY);
    }
}

static void use_container(struct trip *trip)
{
    trip->is_running = true;
    if (trip->pod.probe.is_done || trip->fleet->is_dry) {
        upload(trip);
        return;
    }
    enter(trip, STEP_PROBE_INSIDE);
    call_script(trip, trip->container, kubectl_script_probe, trip->pod.container_id,
                (struct gather_command){0});
}

static void offer(struct trip *trip)
{
    const struct fleet *fleet = trip->fleet;
    const char *kept =
        trip->may_not_reuse ? NULL : pod_find_kept(&trip->pod, &fleet->wishes, rung_of(trip));
    uint64_t seed[] = {clock_wall(), (uint64_t)getpid()};
    free(trip->container);
    trip->container = kept
                          ? heap_copy_string(kept)
                          : heap_format("sidelight-%08x", (unsigned)XXH3_64bits(seed, sizeof seed));
    trip->is_reused = kept;
    trip->is_running = false;
    if (kept) {
        use_container(trip);
        return;
    }
    SCOPED_FREE char *patch = pod_patch(&trip->pod, &fleet->wishes, rung_of(trip), trip->container);
    SCOPED(gather_words_deinit) gather_words words = {0};
    kubectl_call_patch(&words, fleet->arguments, &trip->pod, patch, fleet->is_dry);
    enter(trip, STEP_OFFER);
    call(trip, &words, (struct gather_command){0}, true);
}

static void plan_and_offer(struct trip *trip)
{
    struct error error;
    const struct pod_wishes *wishes = &trip->fleet->wishes;
    pod_plan(&trip->pod, wishes);
    trip->rung = 0;
    if (pod_is_closed_to(&trip->pod, PRIVILEGE_PTRACE) && !wishes->examines) {
        error_set(&error, "its node's kernel.yama.ptrace_scope is 3, so nothing may read a process "
                          "there; that takes a lower value and a reboot");
        fail(trip, &error);
    } else if (trip->pod.probe.is_done && !find_executable(trip, &error)) {
        fail(trip, &error);
    } else {
        offer(trip);
    }
}

void trip_begin(struct trip *trip)
{
    enter(trip, STEP_PROBE);
    if (trip->fleet->is_dry)
        buffer_format(&trip->calls, "\n# Pod %s\n", trip->pod.name);
    call_script(trip, trip->pod.container, kubectl_script_probe, NULL, (struct gather_command){0});
    if (trip->fleet->is_dry)
        plan_and_offer(trip);
}

static void take_probe(struct trip *trip, const char *answer)
{
    struct error error;
    kubectl_probe_parse(&trip->pod.probe, answer);
    bool has_failed = trip->errand->state == GATHER_FAILED;
    if (has_failed && !kubectl_lacks_shell(trip->errand)) {
        fail_call(trip, "look into its container");
    } else if (has_failed && !trip->fleet->wishes.image) {
        error_set(&error,
                  "the image of its container %s has no shell; give --image one that has, such as "
                  "busybox",
                  trip->pod.container);
        fail(trip, &error);
    } else {
        plan_and_offer(trip);
    }
}

/* The first container was made on guesses, which may turn out wrong. */
static void take_probe_inside(struct trip *trip, const char *answer)
{
    struct pod *pod = &trip->pod;
    kubectl_probe_parse(&pod->probe, answer);
    pod->probe.is_done = true;
    bool is_other_user =
        pod->probe.has_user && (pod->probe.uid != pod->uid || pod->probe.gid != pod->gid);
    bool is_closed = pod_is_closed_to(pod, PRIVILEGE_JOB) && !trip->fleet->wishes.forced;
    if (rung_of(trip).privilege > PRIVILEGE_JOB || !(is_other_user || is_closed)) {
        upload(trip);
        return;
    }
    enter(trip, STEP_REPLACE);
    call_script(trip, trip->container, kubectl_script_release, NULL,
                (struct gather_command){.patience = TIME_TO_CLEAN_UP, .is_cleanup = true});
    trip->is_running = false;
}

static void say_what_was_admitted(struct trip *trip)
{
    SCOPED_FREE char *who = pod_describe(&trip->pod, rung_of(trip));
    enum privilege wanted = trip->pod.ladder.items[0].privilege;
    if (trip->fleet->is_dry)
        buffer_format(&trip->calls, "# Admitted: %s\n", who);
    if (wanted >= PRIVILEGE_PERF && rung_of(trip).privilege < PRIVILEGE_PERF) {
        SCOPED_FREE char *text =
            heap_format("the namespace does not admit PERFMON, so Sidelight runs as %s", who);
        message_warn(text);
    }
}

static void take_offer(struct trip *trip)
{
    struct error error;
    const struct gather_source *errand = trip->errand;
    bool is_refused = errand->state == GATHER_FAILED && kubectl_is_refusal(errand->reason);
    if (errand->state == GATHER_ANSWERED && trip->fleet->is_dry) {
        say_what_was_admitted(trip);
        trip_watch(trip);
        use_container(trip);
    } else if (errand->state == GATHER_ANSWERED) {
        say_what_was_admitted(trip);
        enter(trip, STEP_WATCH);
        trip->due = clock_now();
    } else if (is_refused && trip->rung + 1 < trip->pod.ladder.count) {
        if (trip->fleet->is_dry)
            buffer_add_string(&trip->calls, "# Refused\n");
        trip->rung++;
        offer(trip);
    } else if (is_refused && pod_is_closed_to(&trip->pod, PRIVILEGE_JOB) &&
               !trip->fleet->wishes.forced) {
        error_set(&error,
                  "its node's kernel.yama.ptrace_scope is %" PRId64 ", so only SYS_PTRACE can read "
                  "the job, and the namespace does not admit that; set the sysctl to 0 on the "
                  "nodes, use a namespace at the level `privileged`, or start the job with "
                  "`sidelight run`",
                  trip->pod.probe.yama);
        fail(trip, &error);
    } else {
        fail_call(trip, "add a container");
    }
}

void trip_watch(struct trip *trip)
{
    SCOPED(gather_words_deinit) gather_words words = {0};
    kubectl_call_get(&words, trip->fleet->arguments, &trip->pod);
    trip->due = 0;
    call(trip, &words, (struct gather_command){.is_cleanup = true}, false);
}

/* After Ctrl-C this goes on for a little, to end a container that is just starting. */
static void take_watch(struct trip *trip, const char *answer)
{
    struct error error;
    const struct gather *gather = trip->fleet->gather;
    SCOPED(tree_destroy) yajl_val object = yajl_tree_parse(answer, NULL, 0);
    uint64_t now = clock_now();
    uint64_t waited = now - trip->since;
    if (!object) {
        error_set(&error, "cannot get the pod: kubectl did not print JSON");
        fail(trip, &error);
    } else if (!pod_check_start(object, trip->container, &trip->is_running, &error)) {
        if (gather->interruptions)
            error_set(&error, "we were interrupted");
        fail(trip, &error);
    } else if (trip->is_running) {
        use_container(trip);
    } else if (waited > (gather->interruptions ? TIME_TO_CLEAN_UP : gather->patience)) {
        error_set(&error,
                  "our container had not started after %.0f s, and ends by itself if it does; see "
                  "`kubectl describe pod`, or raise --timeout",
                  clock_seconds(gather->interruptions ? waited : gather->patience));
        fail(trip, &error);
    } else {
        trip->due = now + MIN(SHORTEST_PAUSE + waited / 4, 2 * SECOND);
    }
}

static void take_upload(struct trip *trip, const char *answer)
{
    struct error error;
    if (*answer != '/') {
        error_set(&error, "cannot send the executable: our container did not say where it is");
        fail(trip, &error);
        return;
    }
    trip->remote_path = heap_format("%.*s", (int)strcspn(answer, "\n"), answer);
    enter(trip, STEP_READY);
}

/* Without these, the one job in sight is taken, and a second one is an error. */
static void add_target(gather_words *words, const struct trip *trip)
{
    const struct arguments *arguments = trip->fleet->arguments;
    if (arguments_count(arguments, &option_pid))
        return;
    bool is_chosen =
        arguments_count(arguments, &option_match) || arguments_count(arguments, &option_rank) ||
        arguments_count(arguments, &option_flyte) || arguments_count(arguments, &option_flink);
    /* With --native, --all would take our own keeper too. */
    bool takes_any = arguments_count(arguments, &option_native) ||
                     arguments_count(arguments, &option_kernel) ||
                     arguments_count(arguments, &option_plumbing);
    if (pod_shares_processes(&trip->pod) || (takes_any && *trip->pod.container_id))
        gather_words_add(words, "--%s=%s", option_container.name,
                         *trip->pod.container_id ? trip->pod.container_id : trip->pod.container);
    else if (!is_chosen)
        gather_words_add(words, "--%s", option_all.name);
}

static void add_labels(gather_words *words, const struct pod *pod)
{
    gather_words_add(words, "--label=pod=%s", pod->name);
    gather_words_add(words, "--label=namespace=%s", pod->namespace);
    gather_words_add(words, "--label=container_name=%s", pod->container);
    if (*pod->container_id)
        gather_words_add(words, "--label=container=%s", pod->container_id);
}

void trip_run(struct trip *trip)
{
    const struct fleet *fleet = trip->fleet;
    SCOPED(gather_words_deinit) gather_words words = {0};
    kubectl_call_exec(&words, fleet->arguments, &trip->pod, trip->container, true);
    gather_words_add(&words, "%s", trip->remote_path);
    gather_words_add(&words, "%s", fleet->words[0]);
    if (fleet->labels)
        add_labels(&words, &trip->pod);
    for (char *const *word = fleet->words + 1; *word; word++)
        gather_words_add(&words, "%s", *word);
    add_target(&words, trip);
    enter(trip, STEP_RUN);
    if (!call(trip, &words, (struct gather_command){.is_relayed = true}, false))
        finish(trip);
}

static void take_failure(struct trip *trip)
{
    struct error error;
    if (trip->step == STEP_UPLOAD && trip->errand->status == KUBECTL_NO_PLACE_STATUS) {
        error_set(&error, "our container has no folder to write and run a file in, and no Python "
                          "to hold one in memory; give --image one that has either");
        fail(trip, &error);
    } else if (trip->is_reused) {
        /* It may just have ended. */
        trip->may_not_reuse = true;
        offer(trip);
    } else {
        fail_call(trip, trip->step == STEP_WATCH    ? "get the pod"
                        : trip->step == STEP_UPLOAD ? "send the executable"
                                                    : "look into our container");
    }
}

static void take_answer(struct gather *gather, const struct gather_command *command)
{
    struct trip *trip = command->context;
    struct error error;
    SCOPED(buffer_deinit) struct buffer answer = {0};
    bool has_failed = trip->errand->state == GATHER_FAILED;
    if (trip->step == STEP_RUN) {
        finish(trip);
    } else if (gather->interruptions == 1 && trip->step == STEP_OFFER && !trip->fleet->is_dry) {
        /* Nobody knows whether it got through. */
        enter(trip, STEP_WATCH);
        trip->due = clock_now();
    } else if (gather->interruptions && (trip->step != STEP_WATCH || has_failed)) {
        error_set(&error, "we were interrupted");
        fail(trip, &error);
    } else if (!gather_read(trip->errand, &answer, &error)) {
        fail(trip, &error);
    } else if (trip->step == STEP_PROBE) {
        take_probe(trip, buffer_string(&answer));
    } else if (trip->step == STEP_OFFER) {
        take_offer(trip);
    } else if (trip->step == STEP_REPLACE) {
        plan_and_offer(trip);
    } else if (has_failed) {
        take_failure(trip);
    } else if (trip->step == STEP_WATCH) {
        take_watch(trip, buffer_string(&answer));
    } else if (trip->step == STEP_PROBE_INSIDE) {
        take_probe_inside(trip, buffer_string(&answer));
    } else {
        take_upload(trip, buffer_string(&answer));
    }
}
