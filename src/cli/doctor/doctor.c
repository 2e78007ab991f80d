/* sidelight doctor: what is permitted here, what is not, and the fix. */
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/doctor/findings.h"
#include "cli/dump/watchdog.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/targets.h"
#include "target/sight.h"

static const struct option_spec option_json = {"json", 'j', NULL, "Write JSON", NULL};

struct visit {
    struct targets targets;
    bool as_json;
};

static void visit_deinit(struct visit *visit)
{
    targets_deinit(&visit->targets);
}

/* The error may end with a diagnosis in one line, which we have the room to lay out. */
static void note_unseen(struct findings *findings, pid_t pid, const struct error *error)
{
    if (findings->unseen)
        return;
    struct diagnosis *sight = &findings->sight;
    sight_diagnose(pid, sight);
    SCOPED_FREE char *opening =
        sight->causes.count ? heap_format("; %s", sight->causes.items[0].text) : NULL;
    const char *end = opening ? strstr(error->message, opening) : NULL;
    if (!end) {
        diagnosis_deinit(sight);
        end = strchr(error->message, '\0');
    }
    findings->unseen = heap_format("%.*s", (int)(end - error->message), error->message);
}

static int examine(void *context)
{
    const struct visit *visit = context;
    const struct targets *targets = &visit->targets;
    const struct selector *selector = &targets->selector;
    SCOPED(findings_deinit) struct findings findings = {0};
    struct error error;
    dump_watchdog_start();
    VECTOR_EACH (target, &targets->found) {
        dump_watchdog_feed();
        if (!findings_examine(&findings, target->pid, target->start_time, &error))
            note_unseen(&findings, target->pid, &error);
    }
    dump_watchdog_stop();
    if (!targets->found.count)
        note_unseen(&findings, selector->pids.count ? selector->pids.items[0] : 0,
                    &targets->absence);
    if (!findings.patients.count && sight_check(&error))
        findings_examine_stand_in(&findings);

    bool named =
        selector->pids.count || selector_filters(selector) || selector->all || targets->waits;
    findings.can_profile = findings.patients.count && !(named && findings.unseen);
    VECTOR_EACH (patient, &findings.patients)
        findings.can_profile &= !patient->problem;
    if (visit->as_json)
        doctor_write_json(&findings, stdout);
    else
        doctor_write_text(&findings, stdout);
    return findings.can_profile ? EXIT_DONE : EXIT_FAILED;
}

static int examine_here(const struct arguments *arguments)
{
    SCOPED(visit_deinit) struct visit visit = {.as_json = arguments_count(arguments, &option_json)};
    struct error error;
    if (!targets_parse(&visit.targets, TARGETS_TO_EXAMINE, arguments, &error))
        return message_usage(&error);
    return targets_visit(&visit.targets, examine, &visit);
}

static int run_doctor(const struct arguments *arguments)
{
    return gather_relay(arguments, examine_here);
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Say what is permitted here, what is not, and the fix",
    .usage = "[OPTIONS] [TARGET]",
    .description =
        "Tries each way of observing the job: reading its memory, ptrace, perf, kernel\n"
        "symbols, BPF and its cgroup's files. For each refusal it gives the causes, and\n"
        "the least privilege that lifts it: a pod spec snippet, a docker flag or a sysctl.\n"
        "It changes nothing, and the job is neither stopped nor traced.\n"
        "\n"
        "With no job in sight, it tries them on a child of its own. The exit status is 0\n"
        "if the target can be profiled, and 1 if not.\n",
    .examples = "# What will be recorded of the job in sight?\n"
                "sidelight doctor\n"
                "# Why is this process closed to me?\n"
                "sidelight doctor -p 1234\n"
                "# What does this container allow, for a script?\n"
                "sidelight doctor --json\n",
    .options =
        (const struct option_spec *const[]){TARGET_OPTIONS, &option_json, &option_gathered, NULL},
    .run = run_doctor,
};
