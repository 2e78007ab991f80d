/* Picks the command and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/help/help.h"
#include "cli/kubectl/kubectl.h"
#include "cli/message.h"
#include "target/permission/borrowed.h"

static const struct command *find_command(const char *word, bool as_py_spy)
{
    /* py-spy takes any unique start of its own commands' names. */
    static const char *const py_spy_commands[] = {"record", "top", "dump"};
    for (size_t i = 0; as_py_spy && *word && i < ARRAY_LENGTH(py_spy_commands); i++)
        if (text_starts_with(py_spy_commands[i], word))
            word = py_spy_commands[i];
    for (const struct command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, word) == 0)
            return *command;
    return NULL;
}

static bool is_either(const char *word, const char *one, const char *other)
{
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

static int run_command_line(char **argv)
{
    bool as_py_spy = strcmp(text_base_name(argv[0]), "py-spy") == 0;
    bool as_plugin = strcmp(text_base_name(argv[0]), "kubectl-sidelight") == 0;
    const char *program = as_py_spy ? "py-spy" : as_plugin ? KUBECTL_PROGRAM : "sidelight";
    if (as_plugin)
        kubectl_bring_command_first(argv + 1);
    if (!argv[1]) {
        message_print("no command given; try `%s`, or `%s --help`",
                      as_plugin ? KUBECTL_PROGRAM " dump POD" : "sidelight run -- python job.py",
                      program);
        return EXIT_USAGE;
    }
    if (is_either(argv[1], "--version", "-V")) {
        printf("sidelight " SIDELIGHT_VERSION "\n");
        return EXIT_DONE;
    }
    bool wants_help = is_either(argv[1], "--help", "-h") || strcmp(argv[1], "help") == 0;
    if (wants_help && !argv[2]) {
        if (as_plugin)
            kubectl_print_overview();
        else
            help_print_overview(program);
        return EXIT_DONE;
    }

    const char *name = argv[wants_help ? 2 : 1];
    SCOPED(arguments_deinit)
    struct arguments arguments = {.command = as_plugin ? kubectl_find_command(name)
                                                       : find_command(name, as_py_spy),
                                  .as_py_spy = as_py_spy,
                                  .argv = argv};
    if (!arguments.command) {
        message_print("there is no command \"%s\"; `%s --help` lists them", name, program);
        return EXIT_USAGE;
    }
    struct error error;
    if (!wants_help && !arguments_parse(&arguments, argv + 2, &error))
        return message_usage(&error);
    if (wants_help || arguments_count(&arguments, &option_help)) {
        help_print_command(program, arguments.command);
        return EXIT_DONE;
    }
    return arguments.command->run(&arguments);
}

/* A file of ours must not take the place of a standard stream. A launched job finds it closed. */
static void hold_standard_streams(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    hold_standard_streams();
    struct error error;
    if (!borrowed_privilege_check(&error))
        return message_failure(&error);
    int status = argc > 0 ? run_command_line(argv) : EXIT_USAGE;
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        error_set_errno(&error, errno, "cannot write to standard output");
        return message_failure(&error);
    }
    return status;
}
