/* The one way to fail: return false and describe why in the caller's `struct error`. */
#pragma once

#include "base/common.h"

struct error {
    int number;        /* The errno behind the failure, or 0. */
    char message[768]; /* One line: "cannot ACTION OBJECT: CAUSE; REMEDY". */
};

/* Each returns false, so that a failing function can end with `return error_set(...)`. */

/* A failure whose cause is part of the formatted text. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* A failed system call. The description of `number` is appended as the cause. */
bool error_set_errno(struct error *error, int number, const char *format, ...) PRINTF_LIKE(3);

/* Appends what the user can do about it. */
bool error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "CONTEXT: " in front of the message. */
bool error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
