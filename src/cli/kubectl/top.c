/* kubectl sidelight top: the pods send their figures, and the table and its keys are here. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/kubectl/fleet.h"
#include "cli/kubectl/kubectl.h"
#include "cli/message.h"
#include "cli/sampling_options.h"
#include "cli/top/top.h"
#include "cli/top/wire.h"

struct feed {
    uint64_t taken; /* Of the source's length. */
    struct buffer pending, latest;
    bool is_fresh;
};

struct board {
    struct fleet fleet;
    VECTOR(struct feed) feeds; /* As the trips. */
    struct top_table table;
    struct top_screen screen;
    struct terminal terminal;
    struct terminal_size size;
    uint64_t delay, fresh_since;
    size_t shown_pods;
    int write_failure;
    bool has_figures, has_screen, has_quit;
};

static void board_deinit(struct board *board)
{
    VECTOR_EACH (feed, &board->feeds) {
        buffer_deinit(&feed->pending);
        buffer_deinit(&feed->latest);
    }
    VECTOR_DEINIT(&board->feeds);
    top_table_deinit(&board->table);
    fleet_deinit(&board->fleet);
}

/* The scratch file is emptied each time, so that a long session fills no disk. */
static void read_feed(struct board *board, struct feed *feed, const struct gather_source *source)
{
    size_t length = source->length - feed->taken;
    if (!length)
        return;
    feed->taken = source->length;
    if (pread(source->output, buffer_extend(&feed->pending, length), length, 0) !=
            (ssize_t)length ||
        ftruncate(source->output, 0) != 0 || lseek(source->output, 0, SEEK_SET) != 0)
        buffer_truncate(&feed->pending, 0);
    while (top_wire_take(&feed->pending, &feed->latest)) {
        top_wire_add_overall(&board->table, &feed->latest);
        feed->is_fresh = true;
    }
}

/* Returns whether every pod has news, or some have and the rest are late. */
static bool read_feeds(struct board *board)
{
    size_t fresh = 0;
    size_t awaited = 0;
    for (size_t i = 0; i < board->feeds.count; i++) {
        const struct trip *trip = board->fleet.trips.items[i];
        struct feed *feed = &board->feeds.items[i];
        read_feed(board, feed, trip->source);
        fresh += feed->is_fresh;
        awaited += !feed->is_fresh && trip->step == STEP_RUN;
    }
    uint64_t now = clock_now();
    if (!fresh)
        board->fresh_since = now;
    return fresh && (!awaited || now > board->fresh_since + board->delay);
}

static void add_up(struct board *board)
{
    top_wire_clear_recent(&board->table);
    board->shown_pods = 0;
    for (size_t i = 0; i < board->feeds.count; i++) {
        const struct trip *trip = board->fleet.trips.items[i];
        struct feed *feed = &board->feeds.items[i];
        if (feed->is_fresh || (feed->latest.length && trip->step == STEP_RUN)) {
            top_wire_add_recent(&board->table, &feed->latest, trip->source->name);
            board->shown_pods++;
        }
        feed->is_fresh = false;
    }
    board->has_figures = true;
}

static void draw(struct board *board)
{
    const struct fleet *fleet = &board->fleet;
    SCOPED_FREE char *title =
        fleet->trips.count == 1
            ? heap_format("pod %s", fleet->trips.items[0]->source->name)
            : heap_format("%zu of %zu pods", board->shown_pods, fleet->trips.count);
    board->screen.title = title;
    /* Progress and the table would share the terminal. */
    fleet->gather->activity = NULL;
    message_progress_end();
    if (board->screen.interactive && !board->has_screen)
        terminal_enter(&board->terminal);
    board->has_screen = board->screen.interactive;
    if (!top_screen_show(&board->screen, &board->table))
        board->write_failure = errno;
    board->screen.title = NULL;
}

/* Returns whether the screen is out of date. */
static bool look_at_terminal(struct board *board)
{
    struct terminal_size before = board->size;
    board->size = terminal_size();
    if (!board->terminal.has_keys || poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) <= 0)
        return before.columns != board->size.columns || before.rows != board->size.rows;
    board->has_quit = !top_screen_take_key(&board->screen, &board->table);
    return !board->has_quit;
}

static void leave_screen(struct board *board)
{
    if (board->has_screen)
        terminal_leave(&board->terminal);
    board->has_screen = false;
}

/* Ctrl-Z is held back, so that the shell gets its screen first. */
static void obey_suspension(struct board *board)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    if (sigtimedwait(&stop, NULL, &(struct timespec){0}) == SIGTSTP) {
        leave_screen(board);
        raise(SIGSTOP);
    }
}

static bool tick(void *context)
{
    struct board *board = context;
    struct gather *gather = board->fleet.gather;
    obey_suspension(board);
    bool has_news = read_feeds(board);
    if (has_news)
        add_up(board);
    if (!gather->interruptions && (has_news || (board->has_screen && look_at_terminal(board))))
        draw(board);
    if (board->has_quit || board->write_failure)
        gather->interruptions = MAX(gather->interruptions, 1);
    if (gather->interruptions)
        leave_screen(board);
    return fleet_tick(&board->fleet);
}

static int conclude(struct board *board, const struct gather *gather)
{
    struct error error;
    /* The last figures stay in sight, after the screen has been given back. */
    if (board->has_screen) {
        leave_screen(board);
        board->screen.interactive = false;
        draw(board);
    }
    SCOPED(gather_words_deinit) gather_words sentences = {0};
    gather_describe(gather, GATHER_FAILED, &sentences);
    bool has_failed = sentences.count || !board->has_figures;
    gather_describe(gather, GATHER_EMPTY, &sentences);
    VECTOR_EACH (sentence, &sentences)
        message_print("%s", *sentence);
    if (board->write_failure && board->write_failure != EPIPE) {
        error_set_errno(&error, board->write_failure, "cannot write to standard output");
        return message_failure(&error);
    }
    return has_failed ? EXIT_FAILED : EXIT_DONE;
}

int kubectl_top(const struct arguments *arguments)
{
    struct error error;
    SCOPED(board_deinit) struct board board = {0};
    top_table_init(&board.table, NULL, (struct view){0}, false);
    SCOPED(gather_deinit) struct gather gather;
    SCOPED(gather_words_deinit) gather_words remote = {0};
    SCOPED(arguments_deinit) struct arguments local = {0};
    SCOPED(sampling_deinit) struct sampling sampling = {0};
    if (!kubectl_prepare(arguments, &gather, &remote, &local, &error) ||
        !fleet_init(&board.fleet, arguments, &error) ||
        !sampling_parse(&sampling, &local, &error) ||
        !top_parse_delay(&local, &board.delay, &error))
        return message_usage(&error);
    bool has_memory = arguments_count(arguments, &option_top_memory);
    board.screen = (struct top_screen){.interactive = terminal_is_available(),
                                       .has_memory = has_memory,
                                       .shows_memory = has_memory,
                                       .order = TOP_OWN_TIME};
    board.fleet.endless = true;
    gather.activity = "Starting";
    int status = fleet_start(&board.fleet, &gather, remote.items);
    if (status != EXIT_DONE || board.fleet.is_dry)
        return status;
    VECTOR_EXTEND(&board.feeds, board.fleet.trips.count);
    gather.tick = tick;
    gather.tick_context = &board;
    gather_run(&gather);
    return conclude(&board, &gather);
}
