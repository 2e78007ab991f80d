/* sidelight agent: samples for ever, for a server that keeps the profiles. */
#include "base/clock.h"
#include "base/scope.h"
#include "cli/agent/net.h"
#include "cli/agent/scout.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/session.h"

/* A prime, so that it keeps step with no timer of a job's. */
#define DEFAULT_RATE 19

static const struct option_spec option_agent_rate = {"rate", 'r', "HZ",
                                                     "Samples a second; 19 by default", NULL};

struct agent {
    struct sampling sampling;
    struct scout scout;
    struct agent_net *net;
};

static void agent_deinit(struct agent *agent)
{
    agent_net_destroy(&agent->net);
    scout_deinit(&agent->scout);
    sampling_deinit(&agent->sampling);
}

static bool parse(struct agent *agent, const struct arguments *arguments, struct error *error)
{
    struct recorder_options *options = &agent->sampling.recorder;
    double rate = DEFAULT_RATE;
    /* A window opens and closes at a tick, so they must not be rare. */
    if (!sampling_parse(&agent->sampling, arguments, error) ||
        !arguments_number(arguments, &option_agent_rate, 1, HIGHEST_EVENT_RATE, &rate, error))
        return false;
    options->heading.rate = options->wishes.rate = rate;
    options->wishes.is_continuous = true;
    agent->net = agent_net_parse(arguments, error);
    return agent->net;
}

/* A note is a sentence, and a message of ours is not. */
static void print_notes(struct windows *windows)
{
    for (char *note = NULL; (note = windows_take_note(windows)); free(note)) {
        size_t length = strlen(note);
        if (length > 1 && note[length - 1] == '.' && note[0] >= 'A' && note[0] <= 'Z') {
            note[0] = (char)(note[0] - 'A' + 'a');
            note[length - 1] = '\0';
        }
        message_warn(note);
    }
}

static void serve(struct agent *agent, struct session *session, struct windows *windows)
{
    for (int signal = 0; !session_is_farewell(signal);) {
        if (!scout_look(&agent->scout, &session->recorder.family) ||
            session_wait(session, scout_pause(&agent->scout), -1, &signal) == SESSION_OVER)
            return;
        print_notes(windows);
    }
}

static int profile(struct agent *agent, const struct launch *launch)
{
    struct error error;
    SCOPED(session_destroy)
    struct session *session = session_create(&agent->sampling, launch, &error);
    if (!session)
        return message_failure(&error);
    session->recorder.family.is_open = agent->scout.is_active;
    struct windows *windows = windows_create(&session->recorder);
    int status = EXIT_DONE;
    if (agent_net_start(agent->net, windows, &error) &&
        session_start(session, windows_output(windows), &error)) {
        serve(agent, session, windows);
        if (!session_finish(session, &error))
            status = message_failure(&error);
        else if (!launch && (session->job_ended || agent->scout.has_lost_roots))
            message_print("the target ended");
        windows_end(windows);
        int sending = agent_net_finish(agent->net);
        status = status == EXIT_DONE ? sending : status;
    } else {
        status = message_failure(&error);
    }
    agent_net_destroy(&agent->net);
    if (!session->stuck)
        windows_destroy(&windows);
    return status;
}

static void profile_launched(void *context, const struct launch *launch)
{
    if (!launch->start_failure && launch->job)
        profile(context, launch);
}

static int run_agent(const struct arguments *arguments)
{
    SCOPED(agent_deinit) struct agent agent = {0};
    struct error error;
    if (!parse(&agent, arguments, &error))
        return message_usage(&error);
    struct sampling *sampling = &agent.sampling;
    int status = scout_init(&agent.scout, sampling);
    if (status != EXIT_DONE)
        return status;
    if (!sampling->targets.program)
        return profile(&agent, NULL);
    if (!sampling_check_engine(sampling, &error))
        return message_failure(&error);
    sampling->recorder.subprocesses = true;
    struct launch_options options = {.program = sampling->targets.program, .captured_output = -1};
    return launch_run(&options, profile_launched, &agent);
}

const struct command command_agent = {
    .name = "agent",
    .summary = "Profile continuously, for Pyroscope or Parca",
    .usage = "[OPTIONS] [TARGET | -- COMMAND]",
    .description =
        "Samples the processes that match the target as they come and go, and sends their\n"
        "profiles to a server with --push, or serves them with --listen. With --native,\n"
        "it takes programs that are neither Python nor Java too.\n"
        "\n"
        "It runs until SIGINT or SIGTERM comes, or until a pid or a command that it was\n"
        "given has ended.\n",
    .examples = "# Every Python and Java process in sight, to Pyroscope\n"
                "sidelight agent --all --push http://pyroscope:4040\n"
                "# One service, for Parca or `go tool pprof` to fetch\n"
                "sidelight agent --match gunicorn --listen 6060\n",
    .options =
        (const struct option_spec *const[]){TARGET_OPTIONS, AGENT_NET_OPTIONS, &option_agent_rate,
                                            &option_subprocesses, &option_idle, &option_async,
                                            &option_engine, &option_label, &option_nonblocking,
                                            &option_native, &option_kernel, &option_plumbing, NULL},
    .takes_program = true,
    .run = run_agent,
};
