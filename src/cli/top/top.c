/* sidelight top: a live table of functions, as py-spy's. */
#include "cli/top/top.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/alloc_options.h"
#include "cli/arguments.h"
#include "cli/gather/relay.h"
#include "cli/message.h"
#include "cli/output.h"
#include "cli/render.h"
#include "cli/session.h"
#include "cli/top/wire.h"

#define POLL_INTERVAL (50 * MILLISECOND)

static const struct option_spec option_delay = {"delay", 0, "SECONDS",
                                                "Time between updates; 1 by default", NULL};
const struct option_spec option_top_memory = {
    "memory", 0, NULL, "Show the resident memory that each function gains", NULL};

struct top {
    struct sampling sampling;
    struct alloc_options alloc;
    uint64_t delay;
    bool full_filenames;

    struct top_table *table;
    struct top_screen screen;
    struct terminal terminal;
    uint64_t windows_shown;
    int write_failure;
};

static bool send_figures(struct top_table *table)
{
    SCOPED(buffer_deinit) struct buffer update = {0};
    top_wire_write(table, &update);
    return file_write(STDOUT_FILENO, update.data, update.length);
}

static void draw(struct top *top)
{
    if (!(top->sampling.targets.is_gathered ? send_figures(top->table)
                                            : top_screen_show(&top->screen, top->table)))
        top->write_failure = errno;
}

static bool has_news(struct top *top)
{
    pthread_mutex_lock(&top->table->lock);
    bool news = top->windows_shown != top->table->windows;
    top->windows_shown = top->table->windows;
    pthread_mutex_unlock(&top->table->lock);
    return news;
}

static void suspend(struct top *top)
{
    if (top->screen.interactive)
        terminal_leave(&top->terminal);
    raise(SIGSTOP);
    if (top->screen.interactive)
        terminal_enter(&top->terminal);
}

/* Returns whether a signal ended it. */
static bool show(struct top *top, struct session *session)
{
    for (bool changed = true; !top->write_failure;) {
        if (has_news(top) || (changed && top->screen.interactive))
            draw(top);
        int signal = 0;
        int keys = top->terminal.has_keys ? STDIN_FILENO : -1;
        enum session_event event = session_wait(session, POLL_INTERVAL, keys, &signal);
        if (event == SESSION_OVER ||
            (event == SESSION_INPUT && !top_screen_take_key(&top->screen, top->table)))
            break;
        if (session_is_farewell(signal))
            return true;
        if (signal == SIGTSTP)
            suspend(top);
        changed = event != SESSION_TIMEOUT;
    }
    return false;
}

static int follow(struct top *top, struct session *session)
{
    struct error error;
    if (!session_start(session, top_table_output(top->table, top->delay), &error))
        return sampling_failure(&top->sampling, &error);
    if (top->screen.interactive)
        terminal_enter(&top->terminal);
    bool signaled = show(top, session);
    if (top->screen.interactive)
        terminal_leave(&top->terminal);
    bool finished = session_finish(session, &error);
    alloc_folder_deinit(&top->alloc.folder);
    if (!finished || !session_found_python(session, &error))
        return sampling_failure(&top->sampling, &error);

    /* The last figures stay in sight, also after the screen has been given back. */
    bool unseen = has_news(top) || top->screen.interactive;
    top->screen.interactive = false;
    if (unseen && session->job_ended && !top->write_failure)
        draw(top);
    if (top->write_failure && top->write_failure != EPIPE) {
        error_set_errno(&error, top->write_failure, "cannot write to standard output");
        return message_failure(&error);
    }
    const struct launch *launch = session->launch;
    if (session->job_ended)
        message_print("process %d ended",
                      launch ? launch->job : top->sampling.targets.found.items[0].pid);
    else if (launch && !signaled)
        message_print("waiting for the command to end; Ctrl-C interrupts it");
    return EXIT_DONE;
}

static int top_with(struct top *top, const struct launch *launch)
{
    struct error error;
    struct view view = sampling_view(&top->sampling);
    /* The header counts the threads that wait, too. */
    top->sampling.recorder.heading.waiting = true;
    top->sampling.recorder.wishes.kernel_if_free = top->sampling.recorder.wishes.native;
    SCOPED(session_destroy)
    struct session *session = session_create(&top->sampling, launch, &error);
    if (!session)
        return sampling_failure(&top->sampling, &error);
    top->table = heap_allocate(1, sizeof *top->table);
    top_table_init(top->table, &session->recorder, view, top->full_filenames);
    int status = follow(top, session);
    if (!session->stuck) {
        top_table_deinit(top->table);
        free(top->table);
    }
    return status;
}

static void top_launched(void *top, const struct launch *launch)
{
    if (launch->job && !launch->start_failure)
        top_with(top, launch);
}

static void claim_rings(void *top, pid_t job)
{
    (void)job;
    alloc_folder_claim(&((struct top *)top)->alloc.folder);
}

static bool parse_memory(struct top *top, const struct arguments *arguments, struct error *error)
{
    struct sampling *sampling = &top->sampling;
    if (!alloc_options_parse(&top->alloc, &sampling->recorder, arguments, error))
        return false;
    if (top->alloc.is_wanted && !sampling->targets.program)
        return error_set(error, "top cannot put the library for --alloc into a running job; give "
                                "-- COMMAND, or use --memory");
    sampling->recorder.memory =
        top->alloc.is_wanted || arguments_count(arguments, &option_top_memory);
    /* The library follows every child, and a limit is for all of them. */
    sampling->targets.subprocesses |= sampling->recorder.memory;
    sampling->recorder.subprocesses |= sampling->recorder.memory;
    return true;
}

static void top_deinit(struct top *top)
{
    alloc_folder_deinit(&top->alloc.folder);
    sampling_deinit(&top->sampling);
}

bool top_parse_delay(const struct arguments *arguments, uint64_t *delay, struct error *error)
{
    double seconds = 1;
    bool parsed = arguments_number(arguments, &option_delay, 0.01, 86400, &seconds, error);
    *delay = (uint64_t)(seconds * (double)SECOND);
    return parsed;
}

static int top_here(const struct arguments *arguments)
{
    SCOPED(top_deinit) struct top top = {0};
    struct error error;
    if (!sampling_parse(&top.sampling, arguments, &error) ||
        !parse_memory(&top, arguments, &error) || !top_parse_delay(arguments, &top.delay, &error))
        return message_usage(&error);
    int status = sampling_find(&top.sampling);
    if (status != EXIT_DONE)
        return status;
    top.full_filenames = arguments_count(arguments, &option_full_filenames);
    top.screen = (struct top_screen){.title = top.sampling.recorder.heading.title,
                                     .subprocesses = top.sampling.targets.subprocesses ||
                                                     top.sampling.targets.has_workers,
                                     .interactive = terminal_is_available(),
                                     .has_memory = top.sampling.recorder.memory,
                                     .shows_memory = top.sampling.recorder.memory,
                                     .order = TOP_OWN_TIME};
    if (!top.sampling.targets.program)
        return top_with(&top, NULL);

    SCOPED_CLOSE int captured = top.screen.interactive ? output_open_scratch("-", &error) : -1;
    if (top.screen.interactive && captured < 0)
        return message_failure(&error);
    struct launch_options options = {top.sampling.targets.program, true, captured};
    if (alloc_options_prepare(&top.alloc, &top.sampling.recorder, ".")) {
        alloc_folder_export(&top.alloc.folder);
        options.before_exec = claim_rings;
    }
    return launch_run(&options, top_launched, &top);
}

static int run_top(const struct arguments *arguments)
{
    return gather_relay(arguments, top_here);
}

const struct command command_top = {
    .name = "top",
    .summary = "Show a live table of the functions that take the time or the memory",
    .usage = "[OPTIONS] [TARGET | -- COMMAND]",
    .description =
        "%Own is the time in a function itself since the last update, where 100% is one\n"
        "thread; %Total includes what it calls. OwnTime and TotalTime add up since the\n"
        "start. Keys 1 to 4 sort, L switches to lines, R resets, and Q quits.\n"
        "\n"
        "--memory shows each process's resident size, and the functions that gained it.\n"
        "--alloc shows the live allocations of a launched command. M switches to time.\n"
        "\n"
        "When the output is not a terminal, each update is printed as plain text. On a\n"
        "terminal, a launched command has no input, and its output is shown at the end.\n",
    .examples = "# What the one job in sight is doing now\n"
                "sidelight top\n"
                "# What a job's memory is held by, as it runs\n"
                "sidelight top --alloc -- python job.py\n"
                "# A snapshot of a job and its workers every ten seconds, into a log\n"
                "sidelight top -s -p 1234 --delay 10 >> top.log\n",
    .options =
        (const struct option_spec *const[]){
            TARGET_OPTIONS, &option_rate, &option_delay, &option_subprocesses, &option_idle,
            &option_gil, &option_full_filenames, &option_engine, &option_nonblocking,
            &option_native, &option_kernel, &option_plumbing, &option_type_check,
            &option_top_memory, ALLOC_OPTIONS, &option_gathered, NULL},
    .takes_program = true,
    .run = run_top,
};
