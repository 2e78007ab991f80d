#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE "\x1b[?7h\x1b[?25h\x1b[?1049l"
#define HOME "\x1b[H"
#define ERASE_LINE "\x1b[K"

bool terminal_is_available(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

bool terminal_takes_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) && kind && strcmp(kind, "dumb") != 0;
}

struct terminal_size terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct terminal_size){size.ws_col ? size.ws_col : 80, size.ws_row ? size.ws_row : 24};
}

void terminal_enter(struct terminal *terminal)
{
    /* In the background, the keys and the modes are somebody else's. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    terminal->has_keys = (foreground < 0 || foreground == getpgrp()) &&
                         tcgetattr(STDIN_FILENO, &terminal->original) == 0;
    if (terminal->has_keys) {
        struct termios single_keys = terminal->original;
        single_keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        single_keys.c_cc[VMIN] = 1;
        single_keys.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &single_keys);
    }
    file_write(STDOUT_FILENO, ENTER, strlen(ENTER));
}

void terminal_leave(const struct terminal *terminal)
{
    file_write(STDOUT_FILENO, LEAVE, strlen(LEAVE));
    if (terminal->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->original);
}

/* Erasing line by line, in one write, does not flicker. */
bool terminal_show(const char *lines)
{
    SCOPED(buffer_deinit) struct buffer screen = {0};
    size_t rows = terminal_size().rows;
    for (size_t row = 0; row < rows; row++) {
        size_t length = strcspn(lines, "\n");
        buffer_add_string(&screen, row ? "\r\n" ERASE_LINE : HOME ERASE_LINE);
        buffer_add(&screen, lines, length);
        lines += length + (lines[length] == '\n');
    }
    return file_write(STDOUT_FILENO, screen.data, screen.length);
}
