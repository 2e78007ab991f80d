/* Completions for zsh. The script works both when sourced and as _sidelight in $fpath. */
#include "cli/help/completions.h"

/* Text inside single quotes, where `special` characters mean something to the completion system. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            printf("'\\''");
        else
            completions_print_escaped((char[]){*text, 0}, special);
    }
}

/* Ends a specification for _arguments. */
static void print_action(const char *message, struct offer offer)
{
    static const char *const actions[] = {
        [OFFER_NOTHING] = " ",         [OFFER_WORDS] = "(",    [OFFER_FILES] = "_files",
        [OFFER_FOLDERS] = "_files -/", [OFFER_PIDS] = "_pids", [OFFER_PROGRAM] = "_normal",
    };
    putchar(':');
    print_quoted(message, "\\:");
    printf(":%s", actions[offer.kind]);
    completions_print_words(offer);
    printf("%s'", offer.kind == OFFER_WORDS ? ")" : "");
}

static void print_option(const struct option_spec *spec)
{
    /* The star lets an option be repeated, as the parser does. */
    printf(" \\\n            '*'");
    if (spec->letter)
        printf("{-%c%s,", spec->letter, spec->value ? "+" : "");
    printf("--%s%s%s'[", spec->name, spec->value ? "=" : "", spec->letter ? "}" : "");
    print_quoted(spec->help, "\\[]:");
    putchar(']');
    if (spec->value)
        print_action(spec->value, completions_for_value(spec));
    else
        putchar('\'');
}

static void print_command(const struct command *command)
{
    printf("    %s)\n        _arguments -s -S", command->name);
    const struct option_spec *spec;
    for (size_t i = 0; (spec = completions_option(command, i)); i++)
        print_option(spec);

    struct offer offer = completions_for_operands(command);
    if (offer.kind == OFFER_PROGRAM) {
        printf(" \\\n            '(-)1:program:_command_names -e' '*:");
        print_action("argument", offer);
    } else if (offer.kind != OFFER_NOTHING) {
        printf(" \\\n            '*");
        print_action("operand", offer);
    }
    printf("\n        ;;\n");
}

void completions_print_zsh(void)
{
    printf("#compdef sidelight\n"
           "# Made by `sidelight completions zsh`.\n\n"
           "_sidelight() {\n"
           "    local -a names=(\n");
    for (const struct command *const *command = commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        print_quoted((*command)->summary, "\\");
        printf("'\n");
    }
    printf("    )\n"
           "    if (( CURRENT == 2 )) || [[ $words[2] == help ]]; then\n"
           "        if [[ $PREFIX == -* ]]; then\n"
           "            compadd -- --help --version\n"
           "        else\n"
           "            _describe command names\n"
           "        fi\n"
           "        return\n"
           "    fi\n"
           "    shift words\n"
           "    (( CURRENT-- ))\n"
           "    case $words[1] in\n");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    printf("    esac\n"
           "}\n\n"
           "if [[ $funcstack[1] == _sidelight ]]; then\n"
           "    _sidelight \"$@\"\n"
           "else\n"
           "    compdef _sidelight sidelight\n"
           "fi\n");
}
