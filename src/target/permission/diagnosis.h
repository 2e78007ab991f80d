/* Why something was refused, and what would permit it, in words for people and for programs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vector.h"

struct cause {
    const char *kind; /* Part of doctor's JSON, so it never changes: see docs/permissions.md. */
    char *text;
};

/* All but the text may be NULL. It takes `sysctl`, and whichever one of the others applies. */
struct fix {
    char *text;
    char *pod;    /* YAML: one key of the pod's spec or of our container's on each line. */
    char *docker; /* Flags for `docker run`. */
    char *shell;  /* Outside containers: a command, or what to put before ours. */
    char *sysctl; /* A command for the machine. */
};

/* All zeroes is an empty one. */
struct diagnosis {
    VECTOR(struct cause) causes; /* All of them hold. */
    VECTOR(struct fix) fixes;    /* Any one of them will do. The least privilege comes first. */
};

void diagnosis_deinit(struct diagnosis *diagnosis);

void diagnosis_add_cause(struct diagnosis *diagnosis, const char *kind, const char *format, ...)
    PRINTF_LIKE(3);

/* A fix in borrowed strings. One that is NULL or empty is left out. */
struct fix_words {
    const char *text, *pod, *docker, *shell, *sysctl;
};
void diagnosis_add_fix(struct diagnosis *diagnosis, struct fix_words words);

/* Appends "; CAUSES; FIXES" to the error, with the snippets of the first fix that has any. */
void diagnosis_advise(const struct diagnosis *diagnosis, struct error *error);
