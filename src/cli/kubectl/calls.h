/* The command lines for the user's own kubectl, and what its failures mean. */
#pragma once

#include "cli/gather/gather.h"
#include "cli/kubectl/pod.h"

/* These go to kubectl under the same names. */
extern const struct option_spec option_namespace, option_selector, option_context,
    option_kubeconfig, option_as, option_as_group;

/* Each starts `words`, which must be empty. */
void kubectl_call_list(gather_words *words, const struct arguments *arguments);
void kubectl_call_get(gather_words *words, const struct arguments *arguments,
                      const struct pod *pod);
void kubectl_call_patch(gather_words *words, const struct arguments *arguments,
                        const struct pod *pod, const char *patch, bool is_dry);

/* The command follows. */
void kubectl_call_exec(gather_words *words, const struct arguments *arguments,
                       const struct pod *pod, const char *container, bool with_input);

/* Adds the command that runs one of scripts.h. Its argument may follow. */
void kubectl_add_script(gather_words *words, const char *script);

/* Appends a line that a shell would take for the same call. `input` may be NULL. */
void kubectl_call_quote(struct buffer *out, const gather_words *words, const char *input);

/* Whether Pod Security or another admission policy said no, so that less may be accepted. */
bool kubectl_is_refusal(const char *reason);

bool kubectl_lacks_shell(const struct gather_source *source);

/* Sets `error` to "cannot ACTION: REASON", with the fix where one is known. */
bool kubectl_explain(struct error *error, const char *action, const char *reason);
