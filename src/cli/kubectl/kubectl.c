#include "cli/kubectl/kubectl.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/gather/commands.h"
#include "cli/gather/relay.h"
#include "cli/kubectl/fleet.h"
#include "cli/message.h"
#include "cli/slurm/slurm.h"

#define USAGE "[OPTIONS] POD... | -l SELECTOR"
#define ABOUT                                                                                      \
    "\n"                                                                                           \
    "Each pod gets an ephemeral container, with the least privilege that will do and\n"            \
    "that its namespace admits. This executable is streamed into it, so no image of\n"             \
    "ours is needed. The container ends with the command, but stays in the spec.\n"                \
    "\n"                                                                                           \
    "-n, -c and -l are kubectl's here; write --native and --locals in full.\n"

enum {
    MOST_OPTIONS = 64
};

static const struct option_spec *const own_options[] = {
    &option_selector,   &option_namespace,  &option_pod_container,
    &option_context,    &option_kubeconfig, &option_as,
    &option_as_group,   &option_image,      &option_privilege,
    &option_executable, &option_parallel,   &option_timeout,
    &option_keep,       &option_dry_run,    NULL,
};

static bool is_own(const struct option_spec *spec)
{
    for (size_t i = 0; own_options[i]; i++)
        if (own_options[i] == spec)
            return true;
    return false;
}

bool kubectl_prepare(const struct arguments *arguments, struct gather *gather, gather_words *remote,
                     struct arguments *local, struct error *error)
{
    gather_init(gather, "pod");
    gather_words_add(remote, "%s", arguments->command->name);
    gather_words_add(remote, "--%s", option_gathered.name);
    *local = (struct arguments){arguments->command, .argv = arguments->argv};
    VECTOR_EACH (given, &arguments->options) {
        if (is_own(given->spec))
            continue;
        VECTOR_PUSH(&local->options, *given);
        gather_words_add(remote, "--%s%s%s", given->spec->name, given->value ? "=" : "",
                         given->value ? given->value : "");
    }
    return gather_parse_timeout(arguments, &gather->patience, error);
}

static int start_recording(void *context, struct gather *gather, char *const *words)
{
    struct fleet *fleet = context;
    fleet->labels = true;
    fleet->endless = !gather->duration;
    return fleet_start(fleet, gather, words);
}

static int run_gathered(const struct arguments *arguments)
{
    struct error error;
    SCOPED(fleet_deinit) struct fleet fleet;
    if (!fleet_init(&fleet, arguments, &error))
        return message_usage(&error);
    bool records = strcmp(arguments->command->name, "record") == 0;
    const char *job = arguments->operands.count ? text_base_name(arguments->operands.items[0])
                                                : arguments_value(arguments, &option_selector);
    job = strrchr(job, '=') ? strrchr(job, '=') + 1 : job;
    struct gather_transport transport = {"pod", job, own_options,
                                         records ? start_recording : fleet_start, &fleet};
    return (records ? gather_record : gather_dump)(arguments, &transport);
}

static const struct command plugin_commands[] = {
    {"record", "Sample the pods' stacks into one file", USAGE,
     "Samples until the time is up, the jobs end or Ctrl-C comes, and writes one file\n"
     "here, in which samples have the labels pod, namespace and container. Pods that\n"
     "fail are named, the rest is kept, and the exit status is then 1.\n" ABOUT,
     "# Half a minute of a pod, as a page to open in a browser\n"
     "kubectl sidelight record trainer-0 -n ml -d 30 -o profile.html\n"
     "# All of an application's pods, with native frames\n"
     "kubectl sidelight record -l app=web -d 30 --native -o web.slr\n"
     "# What would be done, and what the namespace admits\n"
     "kubectl sidelight record trainer-0 --dry-run\n",
     .run = run_gathered},
    {"dump", "Show every thread's stack in the pods now", USAGE,
     "Prints where each thread is, innermost call first.\n" ABOUT,
     "# Where is it stuck, and with what values?\n"
     "kubectl sidelight dump trainer-0 --locals\n"
     "# Which worker are the others waiting for?\n"
     "kubectl sidelight dump -l job-name=train --group\n"
     "# A container without a shell\n"
     "kubectl sidelight dump web-0 -c app --image busybox\n",
     .run = run_gathered},
    {"top", "Show a live table of the pods' functions", USAGE,
     "One table for all the pods, where 100% is one thread. Keys 1 to 4 sort, L\n"
     "switches to lines, R resets, and Q quits. When the output is not a terminal,\n"
     "each update is printed as plain text.\n" ABOUT,
     "# What a pod is doing now\n"
     "kubectl sidelight top trainer-0\n"
     "# What gains memory, across an application\n"
     "kubectl sidelight top -l app=web --memory\n",
     .run = kubectl_top},
    {"doctor", "Say what is permitted in the pods, what is not, and the fix", USAGE,
     "Tries each way of observing the job, from a container like the one that the\n"
     "other commands would add. The exit status is 0 if every pod can be profiled.\n" ABOUT,
     "# Can this pod be profiled?\n"
     "kubectl sidelight doctor trainer-0\n"
     "# What would --native get?\n"
     "kubectl sidelight doctor trainer-0 --privilege bpf\n",
     .run = kubectl_doctor},
};

/* Those for a file here, a launched command or a whole machine are of no use in a pod. */
static bool suits_pods(const struct option_spec *spec)
{
    static const char *const unsuited[] = {"core", "container", "cgroup", "slurm-job", "all"};
    for (size_t i = 0; i < ARRAY_LENGTH(unsuited); i++)
        if (strcmp(spec->name, unsuited[i]) == 0)
            return false;
    static const struct option_spec *const of_slurm[] = {SLURM_OPTIONS};
    for (size_t i = 0; i < ARRAY_LENGTH(of_slurm); i++)
        if (spec == of_slurm[i])
            return false;
    return spec->help && !is_own(spec) && !text_starts_with(spec->name, "alloc");
}

/* Ours come first, so their letters win. */
static void list_options(const struct option_spec **options, const char *name)
{
    size_t count = ARRAY_LENGTH(own_options) - 1;
    memcpy(options, own_options, sizeof own_options);
    const struct command *const *plain = commands;
    while (strcmp((*plain)->name, name) != 0)
        plain++;
    for (const struct option_spec *const *spec = (*plain)->options; *spec; spec++)
        if (suits_pods(*spec) && count < MOST_OPTIONS)
            options[count++] = *spec;
    options[count] = NULL;
}

const struct command *kubectl_find_command(const char *name)
{
    static const struct option_spec *options[MOST_OPTIONS + 1];
    static struct command found;
    for (size_t i = 0; i < ARRAY_LENGTH(plugin_commands); i++) {
        if (strcmp(plugin_commands[i].name, name) != 0)
            continue;
        found = plugin_commands[i];
        found.options = options;
        found.program = KUBECTL_PROGRAM;
        list_options(options, name);
        return &found;
    }
    return NULL;
}

static bool takes_next_word(const char *word)
{
    for (const struct option_spec *const *spec = own_options; *spec; spec++)
        if (word[1] == '-' ? strcmp(word + 2, (*spec)->name) == 0
                           : word[1] && word[1] == (*spec)->letter && !word[2])
            return (*spec)->value;
    return false;
}

void kubectl_bring_command_first(char **words)
{
    char **command = words;
    while (*command && **command == '-')
        command += 1 + (takes_next_word(*command) && command[1]);
    char *name = *command;
    if (!name)
        return;
    memmove(words + 1, words, (size_t)(command - words) * sizeof *words);
    *words = name;
}

void kubectl_print_overview(void)
{
    printf("Sidelight profiles Python and Java in running pods, without restarting them.\n\n"
           "Usage: kubectl sidelight COMMAND " USAGE "\n\nCommands:\n");
    for (size_t i = 0; i < ARRAY_LENGTH(plugin_commands); i++)
        printf("  %-13s%s\n", plugin_commands[i].name, plugin_commands[i].summary);
    printf("\nExamples:\n"
           "  kubectl sidelight dump trainer-0 -n ml\n"
           "  kubectl sidelight record -l app=web -d 30 -o web.html\n"
           "\n`kubectl sidelight COMMAND --help` describes a command. `sidelight report` and\n"
           "`sidelight diff` read what `record -o FILE.slr` writes.\n");
}
