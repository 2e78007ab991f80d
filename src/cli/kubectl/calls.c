#include "cli/kubectl/calls.h"

#include <ctype.h>

#include "base/text.h"
#include "cli/arguments.h"

const struct option_spec option_namespace = {"namespace", 'n', "NAME",
                                             "The pods' namespace; the context's by default", NULL};
const struct option_spec option_selector = {"selector", 'l', "SELECTOR",
                                            "Every pod with these labels, such as app=web", NULL};
const struct option_spec option_context = {"context", 0, "NAME", "The kubeconfig's context to use",
                                           NULL};
const struct option_spec option_kubeconfig = {"kubeconfig", 0, "FILE", "The kubeconfig to use",
                                              NULL};
const struct option_spec option_as = {"as", 0, "USER", "A user to impersonate", NULL};
const struct option_spec option_as_group = {"as-group", 0, "GROUP",
                                            "A group to impersonate; may be repeated", NULL};

/* A value is always in its option's word, so that none can pass for an option. */
static void begin(gather_words *words, const struct arguments *arguments, const char *namespace,
                  const char *verb)
{
    gather_words_add(words, "kubectl");
    gather_words_add(words, "%s", verb);
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_context || given->spec == &option_kubeconfig ||
            given->spec == &option_as || given->spec == &option_as_group)
            gather_words_add(words, "--%s=%s", given->spec->name, given->value);
    if (namespace)
        gather_words_add(words, "--namespace=%s", namespace);
}

void kubectl_call_list(gather_words *words, const struct arguments *arguments)
{
    const char *selector = arguments_value(arguments, &option_selector);
    begin(words, arguments, arguments_value(arguments, &option_namespace), "get");
    gather_words_add(words, "--output=json");
    gather_words_add(words, "--ignore-not-found");
    if (selector) {
        gather_words_add(words, "--selector=%s", selector);
        gather_words_add(words, "pods");
    }
    VECTOR_EACH (operand, &arguments->operands)
        gather_words_add(words, "pod/%s", text_base_name(*operand));
}

void kubectl_call_get(gather_words *words, const struct arguments *arguments, const struct pod *pod)
{
    begin(words, arguments, pod->namespace, "get");
    gather_words_add(words, "--output=json");
    gather_words_add(words, "pod/%s", pod->name);
}

void kubectl_call_patch(gather_words *words, const struct arguments *arguments,
                        const struct pod *pod, const char *patch, bool is_dry)
{
    begin(words, arguments, pod->namespace, "patch");
    gather_words_add(words, "pod/%s", pod->name);
    gather_words_add(words, "--subresource=ephemeralcontainers");
    if (is_dry)
        gather_words_add(words, "--dry-run=server");
    gather_words_add(words, "--patch=%s", patch);
}

void kubectl_call_exec(gather_words *words, const struct arguments *arguments,
                       const struct pod *pod, const char *container, bool with_input)
{
    begin(words, arguments, pod->namespace, "exec");
    gather_words_add(words, "pod/%s", pod->name);
    gather_words_add(words, "--container=%s", container);
    if (with_input)
        gather_words_add(words, "--stdin");
    gather_words_add(words, "--");
}

void kubectl_add_script(gather_words *words, const char *script)
{
    gather_words_add(words, "sh");
    gather_words_add(words, "-c");
    gather_words_add(words, "%s", script);
    gather_words_add(words, "sidelight");
}

static void add_quoted(struct buffer *out, const char *word)
{
    bool is_plain = *word;
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("-_=/.,:@", *at);
    buffer_add_string(out, is_plain ? "" : "'");
    for (const char *at = word; *at; at++)
        buffer_add(out, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buffer_add_string(out, is_plain ? "" : "'");
}

void kubectl_call_quote(struct buffer *out, const gather_words *words, const char *input)
{
    VECTOR_EACH (word, words) {
        buffer_add_string(out, word == words->items ? "" : " ");
        add_quoted(out, *word);
    }
    if (input) {
        buffer_add_string(out, " <");
        add_quoted(out, input);
    }
    buffer_add_byte(out, '\n');
}

static bool is_of_rbac(const char *reason)
{
    return strstr(reason, "cannot ") && strstr(reason, " resource \"");
}

bool kubectl_is_refusal(const char *reason)
{
    return !is_of_rbac(reason) && (strstr(reason, "is forbidden") || strstr(reason, "denied") ||
                                   strstr(reason, "is invalid"));
}

bool kubectl_lacks_shell(const struct gather_source *source)
{
    return source->status == 126 || source->status == 127 ||
           strstr(source->reason, "not found in $PATH");
}

bool kubectl_explain(struct error *error, const char *action, const char *reason)
{
    static const struct {
        const char *sign, *fix;
    } fixes[] = {
        {"resource \"pods/ephemeralcontainers\"",
         "ask for a Role with get and patch on pods/ephemeralcontainers"},
        {"resource \"pods/exec\"", "ask for a Role with get and create on pods/exec"},
        {"resource \"pods\"", "ask for a Role with get and list on pods"},
        {"invalid subresource value", "use kubectl 1.33 or later"},
        {"unknown flag: --subresource", "use kubectl 1.33 or later"},
        {"cannot run kubectl", "install kubectl, and put it on PATH"},
        {"violates PodSecurity", "the pod itself must meet its namespace's level, and above "
                                 "--privilege job that must be `privileged`"},
    };
    const char *opening =
        text_starts_with(reason, "Error from server") ? strchr(reason, ':') : NULL;
    error_set(error, "cannot %s: %.480s", action, opening ? opening + 2 : reason);
    for (size_t i = 0; i < ARRAY_LENGTH(fixes); i++)
        if (strstr(reason, fixes[i].sign))
            return error_advise(error, "%s", fixes[i].fix);
    return false;
}
