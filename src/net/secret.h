/* A token or a password, from a file or the environment. No error quotes it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* All zeroes is none. */
struct secret {
    const char *path; /* Borrowed, or NULL. */
    struct buffer value;
};

/* From the file at `path`, or if that is NULL, from the variable where it is set. */
MUST_CHECK bool secret_init(struct secret *secret, const char *path, const char *variable,
                            struct error *error);
void secret_deinit(struct secret *secret);

/* Reads the file again, since secrets are rotated. A failure leaves the last value. */
MUST_CHECK bool secret_refresh(struct secret *secret, struct error *error);

/* Takes a time that tells nothing of the secret. */
bool secret_equals(const struct secret *secret, const char *offered);

void secret_add_base64(struct buffer *out, const void *data, size_t length);
