#include "cli/agent/net.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/message.h"

/* Well within the 10 s that Docker allows between SIGTERM and SIGKILL. */
#define TIME_TO_FINISH (5 * SECOND)

struct agent_net {
    struct net_options options;
    struct loop *loop;
    struct pusher *pusher;
    struct endpoint *endpoint;
};

struct agent_net *agent_net_parse(const struct arguments *arguments, struct error *error)
{
    struct agent_net *net = heap_allocate(1, sizeof *net);
    if (!net_options_parse(&net->options, arguments, error))
        agent_net_destroy(&net);
    return net;
}

static void announce(const struct net_options *options)
{
    const struct url *url = &options->push.url;
    if (options->listens) {
        SCOPED_FREE char *address = address_text(&options->endpoint.address);
        message_print("listening on http://%s", address);
        if (!address_is_loopback(&options->endpoint.address) &&
            !options->endpoint.token.value.length)
            message_warn("whoever can reach that port can read the profiles and command lines; "
                         "give --listen-token-file");
    }
    if (options->pushes) {
        message_print("pushing to %s://%s%s every %g s", url->is_secure ? "https" : "http",
                      url->authority, options->push.path, clock_seconds(options->push.interval));
        if (options->push.secret.value.length && !url->is_secure && !url_is_loopback(url))
            message_warn("the credentials cross the network unencrypted; use https://");
    }
}

static void flush(void *context)
{
    struct agent_net *net = context;
    if (net->pusher)
        pusher_flush(net->pusher);
}

bool agent_net_start(struct agent_net *net, struct windows *windows, struct error *error)
{
    struct net_options *options = &net->options;
    if (!(net->loop = loop_create(windows, error)))
        return false;
    if (options->pushes)
        net->pusher = pusher_create(net->loop, &options->push);
    if (options->listens &&
        !(net->endpoint = endpoint_create(net->loop, &options->endpoint, net->pusher, error)))
        return false;
    announce(options);
    return loop_start(net->loop, flush, net, error);
}

int agent_net_finish(struct agent_net *net)
{
    static const char *const reasons[DROP_REASONS] = {
        [DROP_QUEUE_FULL] = "found the queue full",
        [DROP_TOO_OLD] = "waited too long",
        [DROP_REJECTED] = "refused",
        [DROP_AT_EXIT] = "unsent at the end",
    };
    loop_finish(net->loop, TIME_TO_FINISH);
    if (!net->pusher)
        return EXIT_DONE;
    pusher_give_up(net->pusher);
    const struct push_figures *figures = pusher_figures(net->pusher);
    SCOPED(buffer_deinit) struct buffer losses = {0};
    for (size_t reason = 0; reason < DROP_REASONS; reason++)
        if (figures->queue.dropped[reason])
            buffer_format(&losses, "%s%" PRIu64 " %s",
                          losses.length ? ", " : "; dropped: ", figures->queue.dropped[reason],
                          reasons[reason]);
    message_print("pushed %" PRIu64 " profile%s%s", figures->sent, figures->sent == 1 ? "" : "s",
                  buffer_string(&losses));
    return losses.length && !figures->sent ? EXIT_FAILED : EXIT_DONE;
}

void agent_net_destroy(struct agent_net **pointer)
{
    struct agent_net *net = *pointer;
    if (!net)
        return;
    loop_finish(net->loop, 0);
    endpoint_destroy(net->endpoint);
    pusher_destroy(net->pusher);
    loop_destroy(net->loop);
    net_options_deinit(&net->options);
    free(net);
    *pointer = NULL;
}
