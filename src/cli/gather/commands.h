/* `record` and `dump` for many remote Sidelights at once: asks each, and merges what comes back. */
#pragma once

#include "cli/gather/gather.h"

/* For a command's list of options. It sets the gather's `patience`. */
extern const struct option_spec option_timeout;

/* Sets `*patience` to its value, or to the default. gather_record and gather_dump call this. */
MUST_CHECK bool gather_parse_timeout(const struct arguments *arguments, uint64_t *patience,
                                     struct error *error);

/* How to reach the sources. */
struct gather_transport {
    const char *noun; /* As in gather_init. */
    const char *job;  /* For %j in -o, and the start of the default file name. */

    /* Options that mean something to the transport alone. It ends with NULL, or is NULL. */
    const struct option_spec *const *own_options;

    /*
     * Adds the sources and starts their commands; gather_run follows, unless it returns a status
     * other than EXIT_DONE, having said why. With no source, as in a dry run, nothing is written.
     *
     * `words` are what must follow the remote executable: "record" or "dump", "--gathered", the
     * options, and NULL. They last until the gathering is over. More may be added after them, such
     * as a target, --gathered=NAME, or for `record` --label=KEY=VALUE. A source's last command must
     * be the relayed one that runs them; one whose last was plain counts as failed.
     */
    int (*start)(void *context, struct gather *gather, char *const *words);
    void *context;
};

/*
 * `arguments` may be those of any command. Its options are matched with `sidelight record`'s or
 * `sidelight dump`'s by their long names; the transport's own, those without a match and all
 * operands are passed over. Wrong usage and an output that cannot be written fail before `start`.
 *
 * Sources that fail are named on standard error and in the output, and the rest is kept. The exit
 * status is then EXIT_FAILED, as for a bad file in `report`.
 */
int gather_record(const struct arguments *arguments, const struct gather_transport *transport);

/* Each process gets the label NOUN=NAME. */
int gather_dump(const struct arguments *arguments, const struct gather_transport *transport);
