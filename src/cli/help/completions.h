/* Shell completions, made from the command tables: what to offer here, how to say it per shell. */
#pragma once

#include "cli/command.h"

enum offer_kind {
    OFFER_NOTHING,
    OFFER_WORDS,
    OFFER_FILES,
    OFFER_FOLDERS,
    OFFER_PIDS,
    OFFER_PROGRAM, /* A program's name, then its own arguments. */
};

struct offer {
    enum offer_kind kind;
    const char *(*word)(size_t index); /* For OFFER_WORDS. They need no quoting. */
};

/* For the value of an option that takes one. */
struct offer completions_for_value(const struct option_spec *spec);
struct offer completions_for_operands(const struct command *command);

/* The options that the command's --help shows, by index and then NULL. */
const struct option_spec *completions_option(const struct command *command, size_t index);

/* These print on standard output. */
void completions_print_words(struct offer offer);
/* Puts a backslash before each of the `special` characters. */
void completions_print_escaped(const char *text, const char *special);

void completions_print_bash(void);
void completions_print_fish(void);
void completions_print_zsh(void);
