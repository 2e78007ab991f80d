/* Completions for fish. */
#include "cli/help/completions.h"

/* The last two functions are given the options that take a value. */
static const char functions[] =
    "function __sidelight_in\n"
    "    set -l words (commandline -opc)\n"
    "    test \"$words[2]\" = \"$argv[1]\"\n"
    "end\n"
    "\n"
    "# Prints the words of the program to run, and fails while the options have not ended.\n"
    "function __sidelight_program\n"
    "    set -l words (commandline -opc)\n"
    "    set -e words[1..2]\n"
    "    while set -q words[1]\n"
    "        if test \"$words[1]\" = --\n"
    "            set -e words[1]\n"
    "        else if string match -q -- '-*' $words[1]\n"
    "            contains -- $words[1] $argv; and set -e words[1]\n"
    "            set -e words[1]\n"
    "            continue\n"
    "        end\n"
    "        string escape -- $words\n"
    "        return 0\n"
    "    end\n"
    "    return 1\n"
    "end\n"
    "\n"
    "function __sidelight_complete_program\n"
    "    set -l words (__sidelight_program $argv) (commandline -ct)\n"
    "    complete --do-complete=\"$words\"\n"
    "end\n"
    "\n"
    "complete -c sidelight -e\n"
    "complete -c sidelight -f\n"
    "complete -c sidelight -n __sidelight_in -s h -l help -d 'List the commands'\n"
    "complete -c sidelight -n __sidelight_in -s V -l version -d 'Show the release'\n";

static void print_description(const char *text)
{
    printf(" -d '");
    completions_print_escaped(text, "\\'");
    printf("'\n");
}

static void print_valued_options(const struct command *command)
{
    for (const struct option_spec *const *spec = command->options; *spec; spec++) {
        if ((*spec)->value)
            printf(" --%s", (*spec)->name);
        if ((*spec)->value && (*spec)->letter)
            printf(" -%c", (*spec)->letter);
    }
}

static void print_offer(const struct command *command, struct offer offer)
{
    switch (offer.kind) {
    case OFFER_NOTHING:
        printf(" -f");
        break;
    case OFFER_WORDS:
        printf(" -f -a '");
        completions_print_words(offer);
        putchar('\'');
        break;
    case OFFER_FILES:
        printf(" -F");
        break;
    case OFFER_FOLDERS:
        printf(" -f -a '(__fish_complete_directories (commandline -ct | string replace -r -- "
               "\"^--.*?=\" \"\"))'");
        break;
    case OFFER_PIDS:
        printf(" -f -a '(__fish_complete_pids)'");
        break;
    case OFFER_PROGRAM:
        printf(" -f -a '(__sidelight_complete_program");
        print_valued_options(command);
        printf(")'");
        break;
    }
}

static void print_option(const struct command *command, const struct option_spec *spec)
{
    printf("complete -c sidelight -n '__sidelight_in %s", command->name);
    if (command->takes_program) {
        printf("; and not __sidelight_program");
        print_valued_options(command);
        printf(" >/dev/null");
    }
    printf("' -l %s", spec->name);
    if (spec->letter)
        printf(" -s %c", spec->letter);
    if (spec->value) {
        printf(" -r");
        print_offer(command, completions_for_value(spec));
    }
    print_description(spec->help);
}

static void print_command(const struct command *command)
{
    printf("\ncomplete -c sidelight -n '__sidelight_in; or __sidelight_in help' -a %s",
           command->name);
    print_description(command->summary);

    const struct option_spec *spec;
    for (size_t i = 0; (spec = completions_option(command, i)); i++)
        print_option(command, spec);

    printf("complete -c sidelight -n '__sidelight_in %s'", command->name);
    print_offer(command, completions_for_operands(command));
    putchar('\n');
}

void completions_print_fish(void)
{
    printf("# Made by `sidelight completions fish`.\n\n%s", functions);
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
}
