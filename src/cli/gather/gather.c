#include "cli/gather/gather.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/gather/lines.h"
#include "cli/gather/sources.h"
#include "cli/message.h"

#define TIME_TO_FINISH (10 * SECOND) /* After Ctrl-C. The relay gives up a little sooner. */
#define TIME_TO_EXIT (3 * SECOND)    /* For a carrier whose sources have all ended by themselves. */
#define TIME_TO_OBEY SECOND          /* From SIGTERM to SIGKILL. */
#define TIME_HELD SECOND
#define INTERRUPTED "we were interrupted"

enum {
    DEFAULT_STARTING_LIMIT = 16,
    DEFAULT_RUNNING_LIMIT = 256,
    TICK_MILLISECONDS = 100,
    PIECE = 64 * KIB,
    CANNOT_RUN = 127,
};

enum stream {
    INPUT,
    OUTPUT,
    ERRORS,
    STREAMS
};

struct gather_child {
    struct gather *gather;
    struct gather_command command; /* It points to the next three. */
    gather_words argv;
    VECTOR(struct gather_source *) sources;
    char *feed_path;

    pid_t pid; /* 0 while it is queued. */
    int pipes[STREAMS], feed;
    off_t fed;
    struct buffer pending[STREAMS];
    bool was_given_up;  /* On one of its sources, so it will not end by itself. */
    uint64_t asked_at;  /* To finish; or 0. */
    uint64_t signal_at; /* Once it has no open source: when it gets the next signal. */
    uint64_t pulse_at;
    int signals_sent;
};

void gather_init(struct gather *gather, const char *noun)
{
    *gather = (struct gather){
        noun,           DEFAULT_STARTING_LIMIT, DEFAULT_RUNNING_LIMIT, GATHER_PATIENCE,
        .scratch = "-", .signals = -1};
}

static void child_destroy(struct gather_child *child)
{
    for (size_t i = 0; i < STREAMS; i++) {
        scope_close(&child->pipes[i]);
        buffer_deinit(&child->pending[i]);
    }
    scope_close(&child->feed);
    gather_words_deinit(&child->argv);
    VECTOR_DEINIT(&child->sources);
    free(child->feed_path);
    free(child);
}

static void read_signals(struct gather *gather)
{
    struct signalfd_siginfo received;
    while (read(gather->signals, &received, sizeof received) == sizeof received)
        gather->interruptions += received.ssi_signo != SIGCHLD && received.ssi_signo != SIGPIPE;
}

void gather_deinit(struct gather *gather)
{
    VECTOR_EACH (child, &gather->children)
        child_destroy(*child);
    VECTOR_EACH (source, &gather->sources)
        gather_source_destroy(*source);
    VECTOR_DEINIT(&gather->children);
    VECTOR_DEINIT(&gather->sources);
    map_deinit(&gather->printed);
    if (gather->signals < 0)
        return;
    read_signals(gather);
    scope_close(&gather->signals);
    sigprocmask(SIG_SETMASK, &gather->mask, NULL);
}

void gather_start(struct gather *gather, const struct gather_command *command)
{
    struct gather_child *child = heap_allocate(1, sizeof *child);
    *child = (struct gather_child){gather, *command, .pipes = {-1, -1, -1}, .feed = -1};
    for (char *const *word = command->argv; *word; word++)
        gather_words_add(&child->argv, "%s", *word);
    for (size_t i = 0; i < command->source_count; i++) {
        gather_source_reset(command->sources[i]);
        VECTOR_PUSH(&child->sources, command->sources[i]);
    }
    child->command.argv = child->argv.items;
    child->command.sources = child->sources.items;
    child->command.feed = child->feed_path = command->feed ? heap_copy_string(command->feed) : NULL;
    VECTOR_PUSH(&gather->children, child);
}

static void become(const struct gather_child *child, const int *ends, pid_t parent)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int i = 0; i < STREAMS; i++)
        dup2(ends[i], i);
    sigprocmask(SIG_SETMASK, &child->gather->mask, NULL);
    if (getppid() == parent)
        execvp(child->command.argv[0], child->command.argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", child->command.argv[0], strerror(errno));
    _exit(CANNOT_RUN);
}

static bool spawn(struct gather_child *child, struct error *error)
{
    if (child->feed_path && (child->feed = open(child->feed_path, O_RDONLY | O_CLOEXEC)) < 0)
        return error_set_errno(error, errno, "cannot read %s", child->feed_path);
    int ends[STREAMS] = {-1, -1, -1};
    int made = 0;
    for (int both[2]; made < STREAMS && pipe2(both, O_CLOEXEC) == 0; made++) {
        ends[made] = both[made != INPUT];
        child->pipes[made] = both[made == INPUT];
        fcntl(child->pipes[made], F_SETFL, O_NONBLOCK);
    }
    pid_t parent = getpid();
    pid_t pid = made == STREAMS ? fork() : -1;
    if (!pid)
        become(child, ends, parent);
    for (size_t i = 0; i < STREAMS; i++)
        scope_close(&ends[i]);
    if (pid < 0)
        return error_set_errno(error, errno, "cannot start %s", child->command.argv[0]);
    setpgid(pid, pid);
    child->pid = pid;
    if (child->feed < 0 && !child->command.is_relayed)
        scope_close(&child->pipes[INPUT]);
    VECTOR_EACH (source, &child->sources)
        (*source)->heard_at = clock_now();
    return true;
}

static void feed(struct gather_child *child)
{
    char piece[PIECE];
    ssize_t got = pread(child->feed, piece, sizeof piece, child->fed);
    ssize_t put = got > 0 ? write(child->pipes[INPUT], piece, (size_t)got) : got;
    if (put > 0) {
        child->fed += put;
        VECTOR_EACH (source, &child->sources)
            (*source)->heard_at = clock_now();
    } else if (!put || errno != EAGAIN) {
        scope_close(&child->feed);
        if (put || !child->command.is_relayed)
            scope_close(&child->pipes[INPUT]);
    }
}

static void take_relayed(void *context, char *line)
{
    struct gather_child *child = context;
    gather_take_line(child->gather, &child->command, line);
}

static void take_error(void *context, char *line)
{
    struct gather_child *child = context;
    if (child->command.noise && strstr(line, child->command.noise))
        return;
    VECTOR_EACH (source, &child->sources)
        if (gather_source_is_open(*source) && !(child->command.is_quiet && (*source)->has_started))
            gather_source_hear(*source, line);
}

/* Returns whether there may be more. */
static bool drain(struct gather_child *child, enum stream stream)
{
    char piece[PIECE];
    ssize_t got = child->pipes[stream] < 0 ? 0 : read(child->pipes[stream], piece, sizeof piece);
    if (got < 0 && errno == EAGAIN)
        return false;
    size_t length = got > 0 ? (size_t)got : 0;
    struct gather_source *only = child->sources.items[0];
    if (stream == ERRORS || child->command.is_relayed) {
        buffer_add(&child->pending[stream], piece, length);
        gather_split_lines(&child->pending[stream], !length && stream == ERRORS,
                           stream == ERRORS ? take_error : take_relayed, child);
    } else if (length && gather_source_is_open(only)) {
        only->heard_at = clock_now();
        gather_source_keep(child->gather, only, piece, length);
    }
    if (!length)
        scope_close(&child->pipes[stream]);
    return length;
}

/* Why we wait for it no longer, or NULL. Free it. */
static char *find_overdue(const struct gather_child *child, const struct gather_source *source,
                          uint64_t now)
{
    const struct gather *gather = child->gather;
    bool runs = source->state == GATHER_RUNNING;
    uint64_t patience =
        !runs && child->command.patience ? child->command.patience : gather->patience;
    if (gather->interruptions > (runs || child->command.is_cleanup) ||
        (child->asked_at && now > child->asked_at + TIME_TO_FINISH))
        return heap_copy_string(INTERRUPTED);
    if (now > source->heard_at + patience)
        return heap_format("nothing came for %.10g s", clock_seconds(patience));
    if (runs && gather->duration && now > source->started_at + gather->duration + patience)
        return heap_format("it had not finished %.10g s after its time", clock_seconds(patience));
    return NULL;
}

static bool lags(const struct gather *gather, const struct gather_source *source, uint64_t now)
{
    return gather->lag && gather->first_answer_at && source->state == GATHER_RUNNING &&
           !source->length && now > MAX(gather->first_answer_at, source->started_at) + gather->lag;
}

static void keep_deadlines(struct gather_child *child)
{
    struct gather *gather = child->gather;
    uint64_t now = clock_now();
    bool is_needed = false;
    bool has_started = false;
    VECTOR_EACH (item, &child->sources) {
        struct gather_source *source = *item;
        if (lags(gather, source, now))
            gather_source_end(gather, source, GATHER_EMPTY,
                              "no job had come when others were done");
        if (!gather_source_is_open(source))
            continue;
        bool holds = child->command.is_quiet && !source->has_started;
        SCOPED_FREE char *overdue = find_overdue(child, source, now);
        if (overdue && holds && source->last_said)
            gather_fail(source, "%s, after \"%s\"", overdue, source->last_said);
        else if (overdue)
            gather_fail(source, "%s", overdue);
        if (!holds && (overdue || now > source->said_at + TIME_HELD))
            gather_source_print(gather, source);
        child->was_given_up |= overdue != NULL;
        is_needed |= !overdue;
        has_started |= source->has_started;
    }
    if (!child->asked_at && (!is_needed || gather->interruptions > child->command.is_cleanup)) {
        child->asked_at = now;
        scope_close(&child->feed);
        scope_close(&child->pipes[INPUT]);
    }
    if (child->feed < 0 && child->pipes[INPUT] >= 0 && has_started && now >= child->pulse_at) {
        uint8_t lease =
            (uint8_t)MIN((GATHER_FIRST_LEASE / 2 + gather->patience) / SECOND, UINT8_MAX);
        file_write(child->pipes[INPUT], &lease, 1);
        child->pulse_at = now + GATHER_PULSE;
    }
    if (!is_needed && !child->signal_at)
        child->signal_at = child->was_given_up ? now : now + TIME_TO_EXIT;
    if (!is_needed && now >= child->signal_at) {
        kill(-child->pid, child->signals_sent++ ? SIGKILL : SIGTERM);
        child->signal_at = now + TIME_TO_OBEY;
    }
}

/* Returns whether it has exited. */
static bool collect(struct gather_child *child)
{
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)child->pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && !end.si_pid)
        return false;
    /* Until it is collected, the number of its group cannot be another's. */
    kill(-child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    for (enum stream stream = OUTPUT; stream < STREAMS; stream++)
        while (drain(child, stream))
            continue;
    bool exited = end.si_code == CLD_EXITED;
    bool answered = exited && !end.si_status && !child->command.is_relayed;
    SCOPED_FREE char *fallback =
        heap_format("%s ended with %s %d", text_base_name(child->command.argv[0]),
                    exited ? "status" : "signal", end.si_status);
    VECTOR_EACH (item, &child->sources) {
        struct gather_source *source = *item;
        if (!gather_source_is_open(source))
            continue;
        source->status = exited && !child->command.is_relayed ? end.si_status : -1;
        if (answered && child->command.is_quiet)
            buffer_truncate(&source->said, 0);
        gather_source_end(child->gather, source, answered ? GATHER_ANSWERED : GATHER_FAILED,
                          source->last_said && !source->has_started ? source->last_said : fallback);
    }
    return true;
}

static bool is_starting(const struct gather_child *child)
{
    VECTOR_EACH (source, &child->sources)
        if (child->pid && (*source)->state == GATHER_WAITING)
            return true;
    return false;
}

/* Starts it if there is room. Returns false if it never will. */
static bool admit(struct gather_child *child, size_t *starting, size_t *running)
{
    const struct gather *gather = child->gather;
    struct error error;
    if (gather->interruptions > child->command.is_cleanup) {
        error_set(&error, INTERRUPTED);
    } else if (*starting >= gather->starting_limit || *running >= gather->running_limit) {
        return true;
    } else if (spawn(child, &error)) {
        ++*starting;
        ++*running;
        return true;
    }
    VECTOR_EACH (source, &child->sources)
        gather_fail(*source, "%s", error.message);
    return false;
}

/* Returns whether any command has ended, which may have made room. */
static bool tend(struct gather *gather)
{
    size_t starting = 0;
    size_t running = 0;
    VECTOR_EACH (child, &gather->children) {
        starting += is_starting(*child);
        running += (*child)->pid != 0;
    }
    for (size_t i = 0; i < gather->children.count; i++) {
        struct gather_child *child = gather->children.items[i];
        if (child->pid ? !collect(child) : admit(child, &starting, &running)) {
            if (child->pid)
                keep_deadlines(child);
            continue;
        }
        memmove(&gather->children.items[i], &gather->children.items[i + 1],
                (--gather->children.count - i) * sizeof(struct gather_child *));
        if (child->command.ended)
            child->command.ended(gather, &child->command);
        child_destroy(child);
        return true;
    }
    return false;
}

static void exchange(struct gather *gather, int milliseconds)
{
    VECTOR(struct pollfd) waits = {0};
    VECTOR_PUSH(&waits, (struct pollfd){gather->signals, POLLIN});
    VECTOR_EACH (item, &gather->children) {
        const struct gather_child *child = *item;
        if (!child->pid)
            continue;
        VECTOR_PUSH(&waits, (struct pollfd){child->feed < 0 ? -1 : child->pipes[INPUT], POLLOUT});
        VECTOR_PUSH(&waits, (struct pollfd){child->pipes[OUTPUT], POLLIN});
        VECTOR_PUSH(&waits, (struct pollfd){child->pipes[ERRORS], POLLIN});
    }
    poll(waits.items, waits.count, milliseconds);
    read_signals(gather);
    const struct pollfd *ready = waits.items + 1;
    VECTOR_EACH (child, &gather->children) {
        for (enum stream stream = INPUT; (*child)->pid && stream < STREAMS; stream++, ready++) {
            if (ready->revents && stream == INPUT)
                feed(*child);
            else if (ready->revents)
                drain(*child, stream);
        }
    }
    VECTOR_DEINIT(&waits);
}

static void show_progress(const struct gather *gather, uint64_t began)
{
    size_t in_state[GATHER_FAILED + 1] = {0};
    VECTOR_EACH (source, &gather->sources)
        in_state[(*source)->state]++;
    message_progress("%s on %zu of %zu %s%s: %.1f s, %zu done, %zu failed. Ctrl-C %s.",
                     gather->activity, in_state[GATHER_RUNNING], gather->sources.count,
                     gather->noun, gather->sources.count == 1 ? "" : "s",
                     clock_seconds(clock_now() - began),
                     in_state[GATHER_ANSWERED] + in_state[GATHER_EMPTY], in_state[GATHER_FAILED],
                     gather->interruptions ? "again waits no longer" : "stops and writes");
}

static void prepare(struct gather *gather)
{
    /* Each source has a scratch file. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD, SIGPIPE};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
        sigaddset(&handled, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    gather->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    sigprocmask(SIG_BLOCK, gather->signals < 0 ? NULL : &handled, &gather->mask);
}

void gather_run(struct gather *gather)
{
    if (gather->signals < 0)
        prepare(gather);
    read_signals(gather);
    for (uint64_t began = clock_now();
         (gather->tick && gather->tick(gather->tick_context)) || gather->children.count;) {
        exchange(gather, tend(gather) ? 0 : TICK_MILLISECONDS);
        if (gather->activity)
            show_progress(gather, began);
    }
    message_progress_end();
    if (gather->unprinted)
        message_print("left out %zu more message%s like these, from other %ss", gather->unprinted,
                      gather->unprinted == 1 ? "" : "s", gather->noun);
    gather->unprinted = 0;
}
