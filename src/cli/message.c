#include "cli/message.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

#define WARNINGS_REMEMBERED 16
#define LINE_SIZE 2048
#define BACKLOG_LIMIT (64 * KIB)
#define ERASE_LINE "\r\x1b[K"

static bool progress_shown;
static uint64_t progress_due;

/* Lines that standard error had no room for. `guard` is never held during a write. */
static struct {
    pthread_mutex_t guard, turn;
    struct buffer lines;
} backlog = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void add_line(struct buffer *out, const char *text)
{
    buffer_add_string(out, "sidelight: ");
    text_add_printable(out, text);
    buffer_add_byte(out, '\n');
}

static bool take_line(struct buffer *line)
{
    pthread_mutex_lock(&backlog.guard);
    struct buffer *lines = &backlog.lines;
    buffer_truncate(line, 0);
    if (lines->length) {
        buffer_add(line, lines->data, strcspn(lines->data, "\n") + 1);
        memmove(lines->data, lines->data + line->length, lines->length - line->length);
        buffer_truncate(lines, lines->length - line->length);
    }
    pthread_mutex_unlock(&backlog.guard);
    return line->length;
}

/* A pipe that has any room takes a whole line. */
static void write_backlog(bool waits)
{
    if ((waits ? pthread_mutex_lock : pthread_mutex_trylock)(&backlog.turn) != 0)
        return;
    SCOPED(buffer_deinit) struct buffer line = {0};
    while ((waits || poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0) &&
           take_line(&line)) {
        message_progress_end();
        file_write(STDERR_FILENO, line.data, line.length);
    }
    pthread_mutex_unlock(&backlog.turn);
}

void message_offer(const char *format, ...)
{
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&backlog.guard);
    if (backlog.lines.length < BACKLOG_LIMIT)
        add_line(&backlog.lines, text);
    pthread_mutex_unlock(&backlog.guard);
    write_backlog(false);
}

void message_catch_up(void)
{
    pthread_mutex_lock(&backlog.guard);
    bool is_behind = backlog.lines.length;
    pthread_mutex_unlock(&backlog.guard);
    if (is_behind)
        write_backlog(false);
}

void message_print(const char *format, ...)
{
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    write_backlog(true);
    message_progress_end();
    SCOPED(buffer_deinit) struct buffer line = {0};
    add_line(&line, text);
    file_write(STDERR_FILENO, line.data, line.length);
}

void message_warn(const char *text)
{
    static uint64_t given[WARNINGS_REMEMBERED];
    static size_t count;
    uint64_t hash = XXH3_64bits(text, strlen(text));
    for (size_t i = 0; i < MIN(count, WARNINGS_REMEMBERED); i++)
        if (given[i] == hash)
            return;
    given[count++ % WARNINGS_REMEMBERED] = hash;
    message_print("warning: %s", text);
}

int message_failure(const struct error *error)
{
    message_print("%s", error->message);
    return EXIT_FAILED;
}

int message_usage(const struct error *error)
{
    message_print("%s", error->message);
    return EXIT_USAGE;
}

void message_progress(const char *format, ...)
{
    uint64_t now = clock_now();
    if (now < progress_due)
        return;
    progress_due = now + 100 * MILLISECOND;
    struct winsize size;
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return;

    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    SCOPED(buffer_deinit) struct buffer line = {0};
    buffer_add_string(&line, ERASE_LINE);
    text_add_fitted(&line, text, (size.ws_col ? size.ws_col : 80) - 1U);
    progress_shown = file_write(STDERR_FILENO, line.data, line.length);
}

void message_progress_end(void)
{
    if (progress_shown)
        file_write(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    progress_shown = false;
}
