#include "net/program_name.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

static char *next_word(char **rest)
{
    return strtok_r(NULL, " ", rest);
}

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

static const char *python_program(char **rest)
{
    for (char *word; (word = next_word(rest));) {
        if (word[0] != '-')
            return text_base_name(word);
        if (!word[1])
            return NULL;
        if (strcmp(word, "--check-hash-based-pycs") == 0)
            next_word(rest);
        /* Letters can be joined, as in -um pip. These take the rest of the word, or the next. */
        const char *letter = word[1] == '-' ? NULL : strpbrk(word, "cmWX");
        const char *value = !letter ? NULL : letter[1] ? letter + 1 : next_word(rest);
        if (letter && (*letter == 'c' || *letter == 'm'))
            return *letter == 'm' ? value : NULL;
    }
    return NULL;
}

static const char *java_program(char **rest)
{
    static const char *const with_values[] = {
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--add-modules",
        "--add-opens",
        "--add-exports",
        "--add-reads",
        "--patch-module",
        "--upgrade-module-path",
        "--enable-native-access",
        "--source",
        "--limit-modules",
        NULL,
    };
    for (char *word; (word = next_word(rest));) {
        if (is_among(word, with_values))
            next_word(rest);
        else if (word[0] != '-' && word[0] != '@')
            return text_base_name(word);
    }
    return NULL;
}

void program_name_add(struct buffer *out, const char *command_line)
{
    SCOPED_FREE char *words = heap_copy_string(command_line);
    char *rest = NULL;
    const char *first = strtok_r(words, " ", &rest);
    const char *executable = text_base_name(first ? first : "");
    const char *name = NULL;
    if (text_starts_with(executable, "python"))
        name = python_program(&rest);
    else if (strcmp(executable, "java") == 0)
        name = java_program(&rest);
    /* A title, such as "gunicorn: worker" or "ray::Actor.method", changes after its colon. */
    if (name && *name)
        buffer_add_string(out, name);
    else if (*executable && *executable != ':')
        buffer_add(out, executable, strcspn(executable, ":"));
    else
        buffer_add_string(out, "unknown");
}
