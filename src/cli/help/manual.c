/* `sidelight manual`: the man page, in roff, made from the command tables. */
#include "cli/help/help.h"
#include "cli/message.h"

/* roff would set these as typographer's marks, which a shell does not take when they are copied. */
static void print_character(char character)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    unsigned char index = (unsigned char)character;
    if (index < ARRAY_LENGTH(escapes) && escapes[index])
        fputs(escapes[index], stdout);
    else
        putchar(character);
}

static void print_literal(const char *text)
{
    for (; *text; text++)
        print_character(*text);
}

/* A line that starts with a full stop would be a request. */
static void guard_line(const char *line)
{
    if (*line == '.')
        printf("\\&");
}

/* Blank lines part paragraphs, and what is between backquotes is bold. */
static void print_prose(const char *text)
{
    bool bold = false;
    for (const char *next = text; *next; next++) {
        bool starts_line = next == text || next[-1] == '\n';
        if (starts_line && *next == '\n')
            printf(".PP");
        else if (starts_line)
            guard_line(next);

        if (*next == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", stdout);
        } else {
            print_character(*next);
        }
    }
}

static void print_option(const struct option_spec *spec)
{
    printf(".TP\n");
    if (spec->letter)
        printf("\\fB\\-%c\\fR, ", spec->letter);
    printf("\\fB\\-\\-");
    print_literal(spec->name);
    printf("\\fR");
    if (spec->value) {
        printf(" \\fI");
        print_literal(spec->value);
        printf("\\fR");
    }
    if (spec->optional_value)
        printf("[=\\fI%s\\fR]", spec->optional_value);
    putchar('\n');
    print_prose(spec->help);
    for (size_t i = 0; spec->choice && spec->choice(i); i++) {
        printf("%s \\fB", i ? "," : ":");
        print_literal(spec->choice(i));
        printf("\\fR");
    }
    putchar('\n');
}

static void print_examples(const char *text)
{
    printf(".PP\nExamples:\n.PP\n.RS 4\n.EX\n");
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");
        guard_line(line);
        for (size_t i = 0; i < length; i++)
            print_character(line[i]);
        putchar('\n');
        line += length + (line[length] == '\n');
    }
    printf(".EE\n.RE\n");
}

static void print_usage(const struct command *command)
{
    printf("\\fBsidelight %s\\fR%s", command->name, *command->usage ? " " : "");
    print_literal(command->usage);
    putchar('\n');
}

static void print_command(const struct command *command)
{
    printf(".SS %s\n", command->name);
    print_usage(command);
    printf(".PP\n");
    print_prose(command->description);
    for (const struct option_spec *const *spec = command->options; *spec; spec++)
        if ((*spec)->help)
            print_option(*spec);
    print_examples(command->examples);
}

static void print_introduction(void)
{
    printf(".TH SIDELIGHT 1 \"\" \"Sidelight " SIDELIGHT_VERSION "\" \"User Commands\"\n"
           ".nr HY 0\n.nh\n.ds AD l\n.ad l\n"
           ".SH NAME\nsidelight \\- " SIDELIGHT_SUMMARY "\n.SH SYNOPSIS\n");
    for (const struct command *const *command = commands; *command; command++) {
        print_usage(*command);
        printf(".br\n");
    }
    printf("\\fBsidelight \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.SH DESCRIPTION\n");
    print_prose("Sidelight is a sampling profiler. It reads a job's stacks from outside, so the\n"
                "job needs no change and no restart. Its own messages go to standard error.\n"
                "Every command takes `-h` or `--help`.\n");
    for (const struct command *const *command = commands; *command; command++) {
        printf(".TP 14\n.B %s\n", (*command)->name);
        print_prose((*command)->summary);
        putchar('\n');
    }
}

static int run_manual(const struct arguments *arguments)
{
    if (arguments->operands.count) {
        message_print("manual takes no operand; leave out \"%s\"", arguments->operands.items[0]);
        return EXIT_USAGE;
    }
    print_introduction();
    printf(".SH COMMANDS\n");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    printf(".SH EXIT STATUS\n"
           ".TP\n.B %d\nDone.\n"
           ".TP\n.B %d\nFailed.\n"
           ".TP\n.B %d\nWrong usage.\n"
           ".PP\n"
           "When Sidelight starts the job, the status is the job's own, and death by a signal is\n"
           "passed on as such.\n",
           EXIT_DONE, EXIT_FAILED, EXIT_USAGE);
    return EXIT_DONE;
}

const struct command command_manual = {
    .name = "manual",
    .summary = "Print the man page",
    .usage = "",
    .description = "Prints the man page, sidelight(1), as the roff source that `man` reads.\n",
    .examples = "# Read it\n"
                "sidelight manual | man -l -\n"
                "# Install it for yourself\n"
                "mkdir -p ~/.local/share/man/man1\n"
                "sidelight manual > ~/.local/share/man/man1/sidelight.1\n",
    .options = (const struct option_spec *const[]){NULL},
    .run = run_manual,
};
