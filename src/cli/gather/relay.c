#include "cli/gather/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/futex.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/gather/lines.h"
#include "cli/message.h"

#define HEARTBEAT (500 * MILLISECOND)

/* More than a recorder waits for a read that is stuck in the kernel. */
#define TIME_TO_FINISH (8 * SECOND)

enum {
    WAIT_OUTPUT,
    WAIT_MESSAGES,
    WAIT_INPUT,
    WAIT_SIGNALS,
    WAITS,
    SIGNAL_STATUS = 128,
};

const struct option_spec option_gathered = {"gathered", 0, NULL, NULL, NULL, "NAME"};

struct relay {
    const char *name;
    pid_t child;
    struct pollfd waits[WAITS];
    struct buffer messages;
    uint64_t length, sent_at, lease_end, kill_at;
};

static void relay_deinit(struct relay *relay)
{
    scope_close(&relay->waits[WAIT_OUTPUT].fd);
    scope_close(&relay->waits[WAIT_MESSAGES].fd);
    scope_close(&relay->waits[WAIT_SIGNALS].fd);
    buffer_deinit(&relay->messages);
}

static void ask_to_finish(struct relay *relay)
{
    relay->waits[WAIT_INPUT].fd = -1;
    if (relay->kill_at != NO_DEADLINE)
        return;
    relay->kill_at = clock_now() + TIME_TO_FINISH;
    kill(relay->child, SIGINT);
    /* Our own write may never return, if the other side has gone without a word. */
    alarm((unsigned)(2 * TIME_TO_FINISH / SECOND));
}

static void send_line(struct relay *relay, enum gather_line_kind kind, const char *data,
                      size_t length)
{
    SCOPED(buffer_deinit) struct buffer lines = {0};
    gather_line_add(&lines, (struct gather_line){kind, relay->name, data, length});
    if (!file_write(STDOUT_FILENO, lines.data, lines.length))
        ask_to_finish(relay);
    relay->sent_at = clock_now();
}

static void send_message(void *relay, char *line)
{
    send_line(relay, GATHER_LINE_MESSAGE, line, strlen(line));
}

static void serve(struct relay *relay, size_t which)
{
    char piece[32 * KIB];
    int *descriptor = &relay->waits[which].fd;
    ssize_t got = read(*descriptor, piece, sizeof piece);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    size_t length = got > 0 ? (size_t)got : 0;
    if (which == WAIT_INPUT && length)
        relay->lease_end = clock_now() + (uint8_t)piece[length - 1] * SECOND;
    if (which == WAIT_SIGNALS || (which == WAIT_INPUT && !length)) {
        ask_to_finish(relay);
    } else if (which == WAIT_MESSAGES) {
        buffer_add(&relay->messages, piece, length);
        gather_split_lines(&relay->messages, !length, send_message, relay);
    } else if (which == WAIT_OUTPUT && length) {
        send_line(relay, GATHER_LINE_DATA, piece, length);
        relay->length += length;
    }
    if (which <= WAIT_MESSAGES && !length)
        scope_close(descriptor);
}

static void serve_ready(struct relay *relay)
{
    int ready = poll(relay->waits, WAITS, (int)(HEARTBEAT / MILLISECOND));
    for (size_t i = 0; i < WAITS && ready > 0; i++)
        if (relay->waits[i].revents && relay->waits[i].fd >= 0)
            serve(relay, i);
}

/* Returns the child's exit status, as a shell gives it. */
static int pass_on(struct relay *relay)
{
    while (relay->waits[WAIT_OUTPUT].fd >= 0 || relay->waits[WAIT_MESSAGES].fd >= 0) {
        if (clock_now() >= relay->kill_at) {
            kill(relay->child, SIGKILL);
            return SIGNAL_STATUS + SIGKILL;
        }
        if (clock_now() >= relay->sent_at + HEARTBEAT)
            send_line(relay, GATHER_LINE_ALIVE, "", 0);
        serve_ready(relay);
        if (clock_now() > relay->lease_end)
            ask_to_finish(relay);
    }
    int status = 0;
    waitpid(relay->child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status);
}

/* srun can lose the output of a task that ends while input, such as a pulse, is on its way. */
static void wait_until_heard(struct relay *relay)
{
    while (relay->waits[WAIT_INPUT].fd >= 0 && clock_now() <= relay->lease_end)
        serve_ready(relay);
}

int gather_relay(const struct arguments *arguments, int (*run)(const struct arguments *arguments))
{
    if (!arguments_count(arguments, &option_gathered))
        return run(arguments);
    const char *name = arguments_value(arguments, &option_gathered);
    sigset_t farewells;
    sigemptyset(&farewells);
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
        sigaddset(&farewells, signals[i]);
    sigprocmask(SIG_SETMASK, &farewells, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "sidelight"); /* We may have been started through a descriptor. */

    int output[2];
    int messages[2];
    pid_t parent = getpid();
    pid_t child = pipe2(output, O_CLOEXEC) == 0 && pipe2(messages, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        struct error error;
        error_set_errno(&error, errno, "cannot start a process");
        return message_failure(&error);
    }
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output[1], STDOUT_FILENO);
        dup2(messages[1], STDERR_FILENO);
    }
    close(output[1]);
    close(messages[1]);
    SCOPED(relay_deinit)
    struct relay relay = {name ? name : "",
                          child,
                          {[WAIT_OUTPUT] = {output[0], POLLIN},
                           [WAIT_MESSAGES] = {messages[0], POLLIN},
                           [WAIT_INPUT] = {STDIN_FILENO, POLLIN},
                           [WAIT_SIGNALS] = {signalfd(-1, &farewells, SFD_CLOEXEC), POLLIN}},
                          .lease_end = clock_now() + GATHER_FIRST_LEASE,
                          .kill_at = NO_DEADLINE};
    if (!child) {
        relay_deinit(&relay);
        return getppid() == parent ? run(arguments) : EXIT_FAILED;
    }
    send_line(&relay, GATHER_LINE_START, GATHER_PROTOCOL, strlen(GATHER_PROTOCOL));
    int status = pass_on(&relay);
    SCOPED_FREE char *end = heap_format("%d %" PRIu64, status, relay.length);
    relay.kill_at = 0; /* The pid is no longer ours to signal. */
    send_line(&relay, GATHER_LINE_END, end, strlen(end));
    wait_until_heard(&relay);
    return EXIT_DONE;
}
