#include "target/role.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define RESOURCE_ID "taskmanager.resource-id="

enum {
    ARGUMENTS_LIMIT = 1 << 20, /* A class path can be very long. */
    NAME_LIMIT = 256
};

/* By the name of a script, a module or a main class. */
static const struct {
    const char *program;
    enum role role;
} programs[] = {
    {"pyflyte-fast-execute", ROLE_LAUNCHER},
    {"clustered", ROLE_LAUNCHER}, /* Flyte 2's, which becomes torchrun. */
    {"torchrun", ROLE_LAUNCHER},
    {"torch.distributed.run", ROLE_LAUNCHER},
    {"torch.distributed.launch", ROLE_LAUNCHER},
    {"accelerate", ROLE_LAUNCHER},
    {"accelerate.commands.launch", ROLE_LAUNCHER},
    {"accelerate.commands.accelerate_cli", ROLE_LAUNCHER},
    {"deepspeed", ROLE_LAUNCHER},
    {"deepspeed.launcher.launch", ROLE_LAUNCHER},
    {"deepspeed.launcher.runner", ROLE_LAUNCHER},
    {"supervisord", ROLE_LAUNCHER},
    {"supervisor.supervisord", ROLE_LAUNCHER},
    {"conda", ROLE_LAUNCHER},
    {"pyflyte-execute", ROLE_FLYTE_TASK},
    {"pyflyte-map-execute", ROLE_FLYTE_TASK},
    {"a0", ROLE_FLYTE_TASK}, /* Flyte 2's. */
    {"org.apache.flink.runtime.taskexecutor.TaskManagerRunner", ROLE_TASK_MANAGER},
    {"org.apache.flink.kubernetes.taskmanager.KubernetesTaskExecutorRunner", ROLE_TASK_MANAGER},
    {"org.apache.flink.yarn.YarnTaskExecutorRunner", ROLE_TASK_MANAGER},
};

/* The word after `word`, or "" at the end. */
static const char *next_word(const struct buffer *words, const char *word)
{
    return MIN(word + strlen(word) + 1, buffer_string(words) + words->length);
}

static bool takes_value(const char *option)
{
    static const char *const valued[] = {"-W",
                                         "-X",
                                         "--check-hash-based-pycs",
                                         "-cp",
                                         "-classpath",
                                         "--class-path",
                                         "-p",
                                         "--module-path",
                                         "--add-opens",
                                         "--add-exports",
                                         "--add-modules",
                                         "--add-reads"};
    for (size_t i = 0; i < ARRAY_LENGTH(valued); i++)
        if (strcmp(option, valued[i]) == 0)
            return true;
    return false;
}

/* The first word that is neither the interpreter nor one of its options. */
static const char *find_program(const struct buffer *words)
{
    const char *word = next_word(words, buffer_string(words));
    while (word[0] == '-' && strcmp(word, "-c") != 0) {
        if (word[1] == 'm' && word[2] && !strpbrk(word, DIGITS)) { /* Not Java's -mx1g. */
            word += strlen("-m");
            break;
        }
        if (takes_value(word))
            word = next_word(words, word);
        word = next_word(words, word);
    }
    /* On Spark, Flyte's commands are operands of one script. */
    if (strcmp(text_base_name(word), "entrypoint.py") == 0 ||
        strcmp(word, "flytekit.bin.entrypoint") == 0)
        return next_word(words, word);
    return word;
}

static char *find_resource_id(const struct buffer *words, const char *word)
{
    for (; word < words->data + words->length; word = next_word(words, word)) {
        const char *setting = word + (text_starts_with(word, "-D") ? 2 : 0);
        if (text_starts_with(setting, RESOURCE_ID))
            return heap_format("%.*s", NAME_LIMIT, setting + strlen(RESOURCE_ID));
    }
    return NULL;
}

enum role role_of(const struct process *process, char **name)
{
    SCOPED(buffer_deinit) struct buffer words = {0};
    process_load(process, "cmdline", ARGUMENTS_LIMIT, &words);
    const char *program = find_program(&words);
    enum role role = ROLE_NONE;
    for (size_t i = 0; i < ARRAY_LENGTH(programs); i++)
        if (strcmp(text_base_name(program), programs[i].program) == 0)
            role = programs[i].role;
    if (name)
        *name = role == ROLE_TASK_MANAGER ? find_resource_id(&words, program) : NULL;
    return role;
}
