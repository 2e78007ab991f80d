/* Our own words, on standard error. Whatever they quote is made printable. */
#pragma once

#include "cli/command.h"

/* One line, as "sidelight: TEXT". */
void message_print(const char *format, ...) PRINTF_LIKE(1);

/*
 * The same, for a thread that must not wait for whoever reads standard error. A line that finds no
 * room goes out before the next message, or at message_catch_up once there is some.
 */
void message_offer(const char *format, ...) PRINTF_LIKE(1);
void message_catch_up(void);

/* As "sidelight: warning: TEXT", unless that has been printed before. For one thread. */
void message_warn(const char *text);

/* These print the error and return the exit status that goes with it. */
int message_failure(const struct error *error);
int message_usage(const struct error *error);

/*
 * Shows progress on a line that the next call or message replaces, if standard error is a terminal
 * and we are in its foreground. Calls that come too fast are passed over.
 */
void message_progress(const char *format, ...) PRINTF_LIKE(1);
void message_progress_end(void);
