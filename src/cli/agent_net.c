#include "cli/agent_net.h"

#include "cli/arguments.h"

const struct option_spec option_push = {"push", 0, "URL", "Send profiles to this server", NULL};
const struct option_spec option_listen = {"listen", 0, "ADDRESS", "Serve profiles here", NULL};

struct agent_net {
    uint64_t window;
};

struct agent_net *agent_net_parse(const struct arguments *arguments,
                                  const struct sampling *sampling, struct error *error)
{
    (void)sampling;
    if (arguments_count(arguments, &option_push) || arguments_count(arguments, &option_listen))
        return calloc(1, sizeof(struct agent_net));
    error_set(error, "the profiles have nowhere to go; give --push URL or --listen ADDRESS");
    return NULL;
}

static void discard(void *context, struct recording *recording)
{
    (void)context;
    fprintf(stderr, "%zu stacks\n", recording->aggregate.tallies.count);
    window_recording_destroy(recording);
}

bool agent_net_start(struct agent_net *net, struct windows *windows, struct error *error)
{
    (void)error;
    net->window = windows_open(windows, (struct window_request){10000000000, true, discard});
    return true;
}

int agent_net_finish(struct agent_net *net)
{
    return net->window ? EXIT_DONE : EXIT_FAILED;
}

void agent_net_destroy(struct agent_net **pointer)
{
    free(*pointer);
    *pointer = NULL;
}
