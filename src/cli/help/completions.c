/* `sidelight completions`, and what the three shells have in common. */
#include "cli/help/completions.h"

#include "cli/message.h"

extern const struct command command_completions;

static const struct {
    const char *name;
    void (*print)(void);
} shells[] = {
    {"bash", completions_print_bash},
    {"zsh", completions_print_zsh},
    {"fish", completions_print_fish},
};

static const char *shell_name(size_t index)
{
    return index < ARRAY_LENGTH(shells) ? shells[index].name : NULL;
}

/* Goes by the capitals that stand for a value in the help. */
static enum offer_kind kind_of_placeholder(const char *text)
{
    if (strstr(text, "FILE") || strstr(text, "PATH"))
        return OFFER_FILES;
    if (strstr(text, "DIR"))
        return OFFER_FOLDERS;
    return strcmp(text, "PID") == 0 ? OFFER_PIDS : OFFER_NOTHING;
}

struct offer completions_for_value(const struct option_spec *spec)
{
    return (struct offer){spec->choice ? OFFER_WORDS : kind_of_placeholder(spec->value),
                          spec->choice};
}

/* Whether the usage names a file that is not an option's value, as that of `--core FILE` is. */
static bool takes_files(const char *usage)
{
    bool after_option = false;
    for (const char *word = usage; *word;) {
        word += strspn(word, " [(");
        size_t length = strcspn(word, " ");
        if (!after_option && memmem(word, length, "FILE", strlen("FILE")))
            return true;
        after_option = word[0] == '-' && word[length - 1] != ']';
        word += length;
    }
    return false;
}

struct offer completions_for_operands(const struct command *command)
{
    if (command == &command_completions)
        return (struct offer){OFFER_WORDS, shell_name};
    if (command->takes_program)
        return (struct offer){OFFER_PROGRAM, NULL};
    return (struct offer){takes_files(command->usage) ? OFFER_FILES : OFFER_NOTHING, NULL};
}

const struct option_spec *completions_option(const struct command *command, size_t index)
{
    for (const struct option_spec *const *spec = command->options; *spec; spec++)
        if ((*spec)->help && index-- == 0)
            return *spec;
    return index == 0 ? &option_help : NULL;
}

void completions_print_words(struct offer offer)
{
    for (size_t i = 0; offer.word && offer.word(i); i++)
        printf("%s%s", i ? " " : "", offer.word(i));
}

void completions_print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static int run_completions(const struct arguments *arguments)
{
    if (arguments->operands.count != 1) {
        message_print("completions needs one shell; give bash, zsh or fish");
        return EXIT_USAGE;
    }
    const char *name = arguments->operands.items[0];
    for (size_t i = 0; i < ARRAY_LENGTH(shells); i++) {
        if (strcmp(name, shells[i].name) == 0) {
            shells[i].print();
            return EXIT_DONE;
        }
    }
    message_print("there are no completions for \"%s\"; give bash, zsh or fish", name);
    return EXIT_USAGE;
}

const struct command command_completions = {
    .name = "completions",
    .summary = "Print the tab completions for a shell",
    .usage = "SHELL",
    .description =
        "Prints a script that teaches bash, zsh or fish to complete Sidelight's commands,\n"
        "options and their values.\n",
    .examples = "# In ~/.bashrc\n"
                "source <(sidelight completions bash)\n"
                "# In ~/.zshrc, after compinit\n"
                "source <(sidelight completions zsh)\n"
                "# Once, for fish\n"
                "sidelight completions fish > ~/.config/fish/completions/sidelight.fish\n",
    .options = (const struct option_spec *const[]){NULL},
    .run = run_completions,
};
