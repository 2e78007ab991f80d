#include "cli/message.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

#define WARNINGS_REMEMBERED 16
#define ERASE_LINE "\r\x1b[K"

static bool progress_shown;
static uint64_t progress_due;

void message_print(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    message_progress_end();
    SCOPED(buffer_deinit) struct buffer line = {0};
    buffer_add_string(&line, "sidelight: ");
    text_add_printable(&line, text);
    buffer_add_byte(&line, '\n');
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
