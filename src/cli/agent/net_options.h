/* --push, --listen and what goes with them. */
#pragma once

#include "cli/sampling_options.h"
#include "net/endpoint.h"

extern const struct option_spec option_push, option_push_api, option_push_interval,
    option_push_tenant, option_push_token_file, option_push_user, option_push_password_file,
    option_push_ca_file, option_push_timeout, option_push_queue, option_push_max_age, option_listen,
    option_listen_token_file, option_service_name, option_keep_label, option_drop_label;

#define AGENT_NET_OPTIONS                                                                          \
    &option_push, &option_push_api, &option_push_interval, &option_push_tenant,                    \
        &option_push_token_file, &option_push_user, &option_push_password_file,                    \
        &option_push_ca_file, &option_push_timeout, &option_push_queue, &option_push_max_age,      \
        &option_listen, &option_listen_token_file, &option_service_name, &option_keep_label,       \
        &option_drop_label

/* All zeroes may be deinitialised. It points into itself, and so must stay where it is. */
struct net_options {
    bool pushes, listens;
    struct push_options push;
    struct endpoint_options endpoint;
    struct series_rules rules;
};

/* It reads the secrets and the certificates, so that a mistake shows before anything starts. */
MUST_CHECK bool net_options_parse(struct net_options *options, const struct arguments *arguments,
                                  struct error *error);
void net_options_deinit(struct net_options *options);
