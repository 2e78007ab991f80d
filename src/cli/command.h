/*
 * A command and its options, as data: the parser, --help, the man page and the shell completions
 * all read the same tables.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOTHING = 3, /* Only under --gathered: there is no such job here. */
};

struct option_spec {
    const char *name;  /* Without the dashes. */
    char letter;       /* Or 0. */
    const char *value; /* What it takes, such as "FILE", or NULL for a switch. */
    const char *help;  /* NULL hides the option. */
    /* The values that it accepts, by index and then NULL, for help and completion. May be NULL. */
    const char *(*choice)(size_t index);
    const char *optional_value; /* What a switch may take after an equals sign, or NULL. */
};

struct given_option {
    const struct option_spec *spec;
    const char *value; /* NULL for a switch. */
};

/* A parsed command line. The strings are those of argv. */
struct arguments {
    const struct command *command;
    VECTOR(struct given_option) options; /* In the order given. */
    VECTOR(char *) operands;             /* Followed by NULL, as execvp wants. */
    bool has_dashes;                     /* The operands come after "--". */
    bool as_py_spy;                      /* The executable was called by that name. */
    char **argv;                         /* The whole command line. */
};

struct command {
    const char *name;
    const char *summary;                      /* One line, without a full stop. */
    const char *usage;                        /* What follows the name. */
    const char *description;                  /* Paragraphs, wrapped to 80 columns. */
    const char *examples;                     /* Lines; one that starts with '#' is a comment. */
    const struct option_spec *const *options; /* Ends with NULL. */
    bool takes_program;                       /* The first operand ends the options. */
    int (*run)(const struct arguments *arguments); /* Returns the exit status. */
    const char *program;                           /* What precedes the name; NULL is sidelight. */
};

/* Every command, then NULL. */
extern const struct command *const commands[];

/* Every command takes this too. */
extern const struct option_spec option_help;
