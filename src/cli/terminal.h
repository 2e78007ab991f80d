/*
 * The whole screen of the terminal on standard output, and single keys from standard input. It uses
 * only control sequences that every terminal emulator has, so it needs no terminfo file.
 */
#pragma once

#include <termios.h>

#include "base/buffer.h"

#define TERMINAL_BOLD "\x1b[1m"
#define TERMINAL_UNDERLINE "\x1b[4m"
#define TERMINAL_REVERSE "\x1b[7m"
#define TERMINAL_PLAIN "\x1b[m"

struct terminal {
    bool has_keys;
    struct termios original;
};

struct terminal_size {
    size_t columns, rows;
};

bool terminal_is_available(void);

/* Whether standard output is a terminal, and the user has nothing against colour. */
bool terminal_takes_colour(void);

struct terminal_size terminal_size(void);

void terminal_enter(struct terminal *terminal);

/* Brings back what was on the screen before. */
void terminal_leave(const struct terminal *terminal);

/* Replaces the screen with lines that fit it. */
bool terminal_show(const char *lines);
