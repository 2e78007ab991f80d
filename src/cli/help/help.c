#include "cli/help/help.h"

#include "base/buffer.h"
#include "base/scope.h"

enum {
    HELP_COLUMN = 26,
    HELP_WIDTH = 80
};

void help_print_overview(const char *program)
{
    printf("Sidelight " SIDELIGHT_SUMMARY ".\n\nUsage: %s COMMAND [OPTIONS]\n\nCommands:\n",
           program);
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-13s%s\n", (*command)->name, (*command)->summary);
    printf("\nExamples:\n"
           "  sidelight run -- python job.py\n"
           "  sidelight record -p 1234 -d 30 -o profile.html\n"
           "  sidelight ps\n"
           "  sidelight dump --slurm-job 812\n"
           "\n`%s COMMAND --help` describes a command, and `%s --version` gives the release.\n",
           program, program);
}

/* Prints words from HELP_COLUMN on, where the cursor is. */
static void print_wrapped(const char *text)
{
    size_t column = HELP_COLUMN;
    while (*text) {
        size_t length = strcspn(text, " ");
        if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH) {
            printf("\n%*s", HELP_COLUMN, "");
            column = HELP_COLUMN;
        }
        column += (size_t)printf("%s%.*s", column > HELP_COLUMN ? " " : "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
    putchar('\n');
}

static void print_option(const struct option_spec *spec, bool has_letter)
{
    if (!spec->help)
        return;
    int used = has_letter ? printf("  -%c, ", spec->letter) : printf("      ");
    used += printf("--%s%s%s", spec->name, spec->value ? " " : "", spec->value ? spec->value : "");
    if (spec->optional_value)
        used += printf("[=%s]", spec->optional_value);
    if (used >= HELP_COLUMN) {
        putchar('\n');
        used = 0;
    }
    printf("%*s", HELP_COLUMN - used, "");

    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_add_string(&text, spec->help);
    for (size_t i = 0; spec->choice && spec->choice(i); i++)
        buffer_format(&text, "%s %s", i ? "," : ":", spec->choice(i));
    print_wrapped(buffer_string(&text));
}

/* The parser gives a letter to the first option that has it. */
static bool owns_letter(const struct command *command, const struct option_spec *spec)
{
    const struct option_spec *const *first = command->options;
    while ((*first)->letter != spec->letter)
        first++;
    return spec->letter && *first == spec;
}

void help_print_command(const char *program, const struct command *command)
{
    printf("Usage: %s %s %s\n\n%s\nOptions:\n", program, command->name, command->usage,
           command->description);
    for (const struct option_spec *const *spec = command->options; *spec; spec++)
        print_option(*spec, owns_letter(command, *spec));
    print_option(&option_help, true);

    printf("\nExamples:\n");
    for (const char *line = command->examples; *line;) {
        size_t length = strcspn(line, "\n");
        printf("  %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
}
