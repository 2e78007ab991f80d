/* Completions for bash. They do not need the bash-completion package. */
#include "cli/help/completions.h"

/*
 * COMP_WORDS is also split at = and :, which values such as KEY=VALUE hold, so the driver splits
 * the line itself. Readline replaces only what follows such a character, and passes that part as
 * $2.
 */
static const char driver[] =
    "_sidelight_offer() {\n"
    "    local words\n"
    "    case $2 in\n"
    "    words) words=${*:3} ;;\n"
    "    files) compopt -o default ;;\n"
    "    folders) compopt -o dirnames ;;\n"
    "    pids) words=$(cd /proc && echo [0-9]*) ;;\n"
    "    program) compopt -o filenames; mapfile -t COMPREPLY < <(compgen -c -- \"$1\") ;;\n"
    "    esac\n"
    "    [[ -z ${words-} ]] || mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$1\")\n"
    "}\n"
    "\n"
    "_sidelight() {\n"
    "    local IFS=$' \\t\\n' words word last options operands offer= ended=\n"
    "    read -a words <<<\"${COMP_LINE:0:COMP_POINT}.\"\n"
    "    last=${words[-1]%.}\n"
    "    unset 'words[-1]'\n"
    "    COMPREPLY=()\n"
    "    _sidelight_command \"${words[1]-}\"\n"
    "    for word in \"${words[@]:2}\"; do\n"
    "        if [[ $offer ]]; then\n"
    "            offer=\n"
    "        elif [[ ! $ended && $word == -- ]]; then\n"
    "            ended=1\n"
    "        elif [[ ! $ended && $word == -?* ]]; then\n"
    "            _sidelight_value \"${words[1]}\" \"$word\"\n"
    "        elif [[ $operands == program ]]; then\n"
    "            ended=1 operands=files\n"
    "        fi\n"
    "    done\n"
    "    if [[ ! $offer && ! $ended && $last == --*=* ]]; then\n"
    "        _sidelight_value \"${words[1]-}\" \"${last%%=*}\"\n"
    "    elif [[ ! $offer && ! $ended && $last == -* ]]; then\n"
    "        offer=\"words $options\"\n"
    "    fi\n"
    "    _sidelight_offer \"$2\" ${offer:-$operands}\n"
    "}\n"
    "\n"
    "complete -F _sidelight sidelight\n";

static void print_offer(struct offer offer)
{
    static const char *const kinds[] = {
        [OFFER_NOTHING] = "nothing", [OFFER_WORDS] = "words ", [OFFER_FILES] = "files",
        [OFFER_FOLDERS] = "folders", [OFFER_PIDS] = "pids",    [OFFER_PROGRAM] = "program",
    };
    printf("'%s", kinds[offer.kind]);
    completions_print_words(offer);
    printf("' ;;\n");
}

static void print_command_table(void)
{
    printf("_sidelight_command() {\n    case $1 in\n");
    for (const struct command *const *command = commands; *command; command++) {
        printf("    %s) options='", (*command)->name);
        const struct option_spec *spec;
        for (size_t i = 0; (spec = completions_option(*command, i)); i++)
            printf("%s--%s", i ? " " : "", spec->name);
        printf("' operands=");
        print_offer(completions_for_operands(*command));
    }
    printf("    '' | help) options='--help --version' operands='words");
    for (const struct command *const *command = commands; *command; command++)
        printf(" %s", (*command)->name);
    printf("' ;;\n    *) options= operands=nothing ;;\n    esac\n}\n\n");
}

static void print_value_table(void)
{
    printf("_sidelight_value() {\n    case $1$2 in\n");
    for (const struct command *const *command = commands; *command; command++) {
        for (const struct option_spec *const *spec = (*command)->options; *spec; spec++) {
            if (!(*spec)->value)
                continue;
            printf("    %s--%s", (*command)->name, (*spec)->name);
            if ((*spec)->letter)
                printf(" | %s-%c", (*command)->name, (*spec)->letter);
            printf(") offer=");
            print_offer(completions_for_value(*spec));
        }
    }
    printf("    esac\n}\n\n");
}

void completions_print_bash(void)
{
    printf("# Made by `sidelight completions bash`.\n\n");
    print_command_table();
    print_value_table();
    fputs(driver, stdout);
}
