#include "cli/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/scope.h"
#include "base/text.h"

const struct option_spec option_help = {"help", 'h', NULL, "Show this help", NULL};

/* By `name` and its length, or by letter if `name` is NULL. */
static const struct option_spec *find_option(const struct command *command, const char *name,
                                             size_t length, char letter)
{
    for (const struct option_spec *const *next = command->options;; next++) {
        const struct option_spec *spec = *next ? *next : &option_help;
        if (name ? strncmp(spec->name, name, length) == 0 && !spec->name[length]
                 : spec->letter == letter)
            return spec;
        if (!*next)
            return NULL;
    }
}

static bool unknown_option(const struct command *command, const char *word, size_t length,
                           struct error *error)
{
    error_set(error, "%s has no option %.*s", command->name, (int)length, word);
    const size_t stem = 5;
    for (const struct option_spec *const *spec = command->options; *spec; spec++)
        if (length >= stem && (*spec)->help && strncmp((*spec)->name, word + 2, stem - 2) == 0)
            return error_advise(error, "did you mean --%s?", (*spec)->name);
    return error_advise(error, "see `%s %s --help`",
                        command->program ? command->program : "sidelight", command->name);
}

/* `attached` is the value that came in the same word, or NULL to take the next word. */
static bool add_option(struct arguments *arguments, const struct option_spec *spec,
                       const char *attached, char ***word, struct error *error)
{
    if (!spec->value && !spec->optional_value && attached)
        return error_set(error, "--%s takes no value; leave out \"=%s\"", spec->name, attached);
    if (spec->value && !attached) {
        if (!(*word)[1] || strcmp((*word)[1], "--") == 0)
            return error_set(error, "--%s needs a value; write --%s %s", spec->name, spec->name,
                             spec->value);
        attached = *++*word;
    }
    VECTOR_PUSH(&arguments->options, (struct given_option){spec, attached});
    return true;
}

static bool parse_long(struct arguments *arguments, char ***word, struct error *error)
{
    const char *name = **word + 2;
    size_t length = strcspn(name, "=");
    const struct option_spec *spec = find_option(arguments->command, name, length, 0);
    if (!spec)
        return unknown_option(arguments->command, **word, length + 2, error);
    return add_option(arguments, spec, name[length] ? name + length + 1 : NULL, word, error);
}

static bool parse_letters(struct arguments *arguments, char ***word, struct error *error)
{
    for (const char *letter = **word + 1; *letter; letter++) {
        const struct option_spec *spec = find_option(arguments->command, NULL, 0, *letter);
        if (!spec)
            return unknown_option(arguments->command, (char[]){'-', *letter}, 2, error);
        if (spec->value) {
            const char *attached = letter[1] ? letter + 1 + (letter[1] == '=') : NULL;
            return add_option(arguments, spec, attached, word, error);
        }
        VECTOR_PUSH(&arguments->options, (struct given_option){spec, NULL});
    }
    return true;
}

bool arguments_parse(struct arguments *arguments, char **words, struct error *error)
{
    bool options_ended = false;
    for (char **word = words; *word; word++) {
        if (options_ended || (*word)[0] != '-' || !(*word)[1]) {
            VECTOR_PUSH(&arguments->operands, *word);
            options_ended |= arguments->command->takes_program;
        } else if (strcmp(*word, "--") == 0) {
            options_ended = true;
            arguments->has_dashes = !arguments->operands.count;
        } else if (!((*word)[1] == '-' ? parse_long : parse_letters)(arguments, &word, error)) {
            return false;
        }
    }
    VECTOR_PUSH(&arguments->operands, NULL);
    arguments->operands.count--;
    return true;
}

void arguments_deinit(struct arguments *arguments)
{
    VECTOR_DEINIT(&arguments->options);
    VECTOR_DEINIT(&arguments->operands);
}

size_t arguments_count(const struct arguments *arguments, const struct option_spec *spec)
{
    size_t count = 0;
    VECTOR_EACH (given, &arguments->options)
        count += given->spec == spec;
    return count;
}

const char *arguments_value(const struct arguments *arguments, const struct option_spec *spec)
{
    const char *value = NULL;
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == spec)
            value = given->value;
    return value;
}

bool arguments_number(const struct arguments *arguments, const struct option_spec *spec, double low,
                      double high, double *value, struct error *error)
{
    const char *text = arguments_value(arguments, spec);
    if (text && !(text_to_number(text, value) && *value >= low && *value <= high))
        return error_set(error, "--%s cannot be \"%s\"; give a number from %.10g to %.10g",
                         spec->name, text, low, high);
    return true;
}

bool arguments_size(const struct arguments *arguments, const struct option_spec *spec, uint64_t low,
                    uint64_t *value, struct error *error)
{
    static const char units[] = "KMGT";
    const char *text = arguments_value(arguments, spec);
    if (!text)
        return true;
    char *end = NULL;
    double size = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        size = ldexp(size, 10 * (int)(unit - units + 1));
        end += 1 + (end[1] == 'i');
    }
    end += toupper((unsigned char)*end) == 'B';
    if (*end || !(size >= (double)low && size < 0x1p62))
        return error_set(error,
                         "--%s cannot be \"%s\"; give %" PRIu64 "%s or more, such as 100M or 2G",
                         spec->name, text, low % KIB ? low : low / KIB, low % KIB ? "" : "K");
    *value = (uint64_t)size;
    return true;
}

bool arguments_choice(const struct arguments *arguments, const struct option_spec *spec,
                      size_t *index, struct error *error)
{
    const char *text = arguments_value(arguments, spec);
    if (!text)
        return true;
    SCOPED(buffer_deinit) struct buffer known = {0};
    for (size_t i = 0; spec->choice(i); i++) {
        if (strcasecmp(text, spec->choice(i)) == 0) {
            *index = i;
            return true;
        }
        buffer_format(&known, "%s%s", i ? ", " : "", spec->choice(i));
    }
    return error_set(error, "--%s cannot be \"%s\"; give one of %s", spec->name, text,
                     buffer_string(&known));
}
