/*
 * Finds what looks like a secret in a command's arguments: the value of a flag, variable, field or
 * query parameter with a telling name, and the password in a URL. It errs on the side of hiding.
 */
#pragma once

#include "base/buffer.h"

/* What the argument before has announced. All zeroes at the first one. */
struct secret_scan {
    bool value_is_next;  /* It was a secret's flag. */
    bool script_is_next; /* It was -c, so that this one has words of its own. */
};

/* Appends the next argument, with "***" for each secret. */
void secrets_add_masked(struct secret_scan *scan, const char *argument, struct buffer *out);
