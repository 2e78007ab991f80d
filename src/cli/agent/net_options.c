#include "cli/agent/net_options.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/message.h"

#define TOKEN_VARIABLE "SIDELIGHT_PUSH_TOKEN"
#define USER_VARIABLE "SIDELIGHT_PUSH_USER"
#define PASSWORD_VARIABLE "SIDELIGHT_PUSH_PASSWORD"
#define LISTEN_VARIABLE "SIDELIGHT_LISTEN_TOKEN"
#define TENANT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!-_.*'()"
#define LONGEST_TENANT 150

static const char *api_choice(size_t index)
{
    return push_api_at(index) ? push_api_at(index)->name : NULL;
}

const struct option_spec option_push = {"push", 0, "URL", "Send profiles to this server"};
const struct option_spec option_push_api = {"push-api", 0, "NAME", "What kind of server that is",
                                            api_choice};
const struct option_spec option_push_interval = {"push-interval", 0, "SECONDS",
                                                 "The length of each profile; 15 by default"};
const struct option_spec option_push_tenant = {"push-tenant", 0, "ID",
                                               "Send this as the X-Scope-OrgID header"};
const struct option_spec option_push_token_file = {
    "push-token-file", 0, "FILE", "Send the bearer token in FILE; or set " TOKEN_VARIABLE};
const struct option_spec option_push_user = {
    "push-user", 0, "NAME", "The user for basic authentication; or set " USER_VARIABLE};
const struct option_spec option_push_password_file = {
    "push-password-file", 0, "FILE", "Send the password in FILE; or set " PASSWORD_VARIABLE};
const struct option_spec option_push_ca_file = {
    "push-ca-file", 0, "FILE", "Trust the certificates in FILE, in place of the system's"};
const struct option_spec option_push_timeout = {
    "push-timeout", 0, "SECONDS", "The wait for a connection, and for an answer; 10 by default"};
const struct option_spec option_push_queue = {
    "push-queue", 0, "SIZE", "Memory for profiles that wait for the server; 16M by default"};
const struct option_spec option_push_max_age = {
    "push-max-age", 0, "SECONDS", "Drop a profile that has waited this long; 3000 by default"};
const struct option_spec option_listen = {
    "listen", 0, "ADDRESS", "Serve profiles and metrics at HOST:PORT, or at PORT on loopback"};
const struct option_spec option_listen_token_file = {
    "listen-token-file", 0, "FILE", "Ask clients for the token in FILE; or set " LISTEN_VARIABLE};
const struct option_spec option_service_name = {
    "service-name", 0, "NAME", "The label service_name; {KEY} in it stands for another label"};
const struct option_spec option_keep_label = {
    "keep-label", 0, "KEY", "Keep a label that changes often, such as pid or thread; repeatable"};
const struct option_spec option_drop_label = {"drop-label", 0, "KEY",
                                              "Leave a label out of the profiles; repeatable"};

static bool parse_seconds(const struct arguments *arguments, const struct option_spec *spec,
                          double fallback, double most, uint64_t *time, struct error *error)
{
    bool is_valid = arguments_number(arguments, spec, 0.1, most, &fallback, error);
    *time = is_valid ? (uint64_t)(fallback * (double)SECOND) : 0;
    return is_valid;
}

static bool parse_server(struct push_options *push, const struct arguments *arguments,
                         struct error *error)
{
    if (!url_parse(&push->url, arguments_value(arguments, &option_push), error))
        return error_wrap(error, "cannot use the URL of --push");
    size_t index = 0;
    for (size_t i = 0; push_api_at(i); i++)
        if (text_ends_with(push->url.path, push_api_at(i)->path))
            index = i;
    if (!arguments_choice(arguments, &option_push_api, &index, error))
        return false;
    push->api = push_api_at(index);
    push->path =
        heap_format("%s%s", push->url.path,
                    text_ends_with(push->url.path, push->api->path) ? "" : push->api->path);

    const char *tenant = push->tenant = arguments_value(arguments, &option_push_tenant);
    if (tenant &&
        (!*tenant || strlen(tenant) > LONGEST_TENANT || tenant[strspn(tenant, TENANT_CHARACTERS)]))
        return error_set(error,
                         "--push-tenant cannot be \"%s\"; give 1 to 150 letters, digits and "
                         "any of !-_.*'()",
                         tenant);
    const char *ca_file = arguments_value(arguments, &option_push_ca_file);
    if (ca_file && !push->url.is_secure)
        return error_set(error, "--push-ca-file does nothing for an http:// URL; write https://");
    return !push->url.is_secure || (push->tls = tls_create_context(ca_file, error));
}

/* Where the options give any secret, the variables' secrets are passed over. */
static bool parse_credentials(struct push_options *push, const struct arguments *arguments,
                              struct error *error)
{
    const char *token_file = arguments_value(arguments, &option_push_token_file);
    const char *password_file = arguments_value(arguments, &option_push_password_file);
    bool has_token = token_file || (!password_file && getenv(TOKEN_VARIABLE));
    bool has_password = password_file || (!token_file && getenv(PASSWORD_VARIABLE));
    push->user = arguments_value(arguments, &option_push_user);
    if (!push->user && !has_token)
        push->user = getenv(USER_VARIABLE);
    if (has_token && has_password)
        return error_set(error, "there is both a token and a password for --push; give one");
    if (has_password && !push->user)
        return error_set(error, "the password has no user; give --push-user or " USER_VARIABLE);
    if (push->user && strchr(push->user, ':'))
        return error_set(error, "the user's name has a colon; give the password with "
                                "--push-password-file or " PASSWORD_VARIABLE);
    if (push->user && !has_password)
        return error_set(
            error, "the user has no password; give --push-password-file or " PASSWORD_VARIABLE);
    if (has_password && !secret_init(&push->secret, password_file, PASSWORD_VARIABLE, error))
        return error_wrap(error, "cannot get the password for --push");
    if (has_token && !secret_init(&push->secret, token_file, TOKEN_VARIABLE, error))
        return error_wrap(error, "cannot get the token for --push");
    return true;
}

/* Pyroscope refuses a profile that began over an hour ago, which bounds interval and age. */
static bool parse_push(struct push_options *push, const struct arguments *arguments,
                       struct error *error)
{
    push->queue_size = 16 * MIB;
    return parse_server(push, arguments, error) && parse_credentials(push, arguments, error) &&
           parse_seconds(arguments, &option_push_interval, 15, 600, &push->interval, error) &&
           parse_seconds(arguments, &option_push_timeout, 10, 600, &push->timeout, error) &&
           parse_seconds(arguments, &option_push_max_age, 3000, 1e6, &push->max_age, error) &&
           arguments_size(arguments, &option_push_queue, KIB, &push->queue_size, error);
}

static bool parse_listen(struct endpoint_options *endpoint, const struct arguments *arguments,
                         struct error *error)
{
    const char *text = arguments_value(arguments, &option_listen);
    if (!address_parse(&endpoint->address, text))
        return error_set(error,
                         "--listen cannot be \"%s\"; give a port, or an address in numbers and a "
                         "port, such as 6060, 0.0.0.0:6060 or [::]:6060",
                         text);
    endpoint->samples_waiting = arguments_count(arguments, &option_idle);
    return secret_init(&endpoint->token, arguments_value(arguments, &option_listen_token_file),
                       LISTEN_VARIABLE, error) ||
           error_wrap(error, "cannot get the token for --listen");
}

static bool parse_labels(struct series_rules *rules, const struct arguments *arguments,
                         struct error *error)
{
    VECTOR_EACH (given, &arguments->options) {
        if (given->spec != &option_keep_label && given->spec != &option_drop_label)
            continue;
        if (!*given->value || strpbrk(given->value, "=,"))
            return error_set(error, "--%s cannot be \"%s\"; give one key, such as pid",
                             given->spec->name, given->value);
        if (given->spec == &option_drop_label && strcmp(given->value, LABEL_SERVICE) == 0)
            return error_set(error, "every profile needs a " LABEL_SERVICE
                                    "; give all the same one with --service-name");
        VECTOR_PUSH(given->spec == &option_keep_label ? &rules->kept : &rules->dropped,
                    given->value);
    }
    rules->service = arguments_value(arguments, &option_service_name);
    return !rules->service || series_check_service(rules->service, error) ||
           error_wrap(error, "--service-name cannot be \"%s\"", rules->service);
}

bool net_options_parse(struct net_options *options, const struct arguments *arguments,
                       struct error *error)
{
    options->pushes = arguments_count(arguments, &option_push);
    options->listens = arguments_count(arguments, &option_listen);
    options->push.rules = options->endpoint.rules = &options->rules;
    options->push.say = options->endpoint.say = message_offer;
    if (!options->pushes && !options->listens)
        return error_set(error,
                         "the profiles have nowhere to go; give --push URL or --listen ADDRESS");
    if (arguments_count(arguments, &option_push) > 1 ||
        arguments_count(arguments, &option_listen) > 1)
        return error_set(error, "an agent has one server and one address; give --push and "
                                "--listen once each");
    VECTOR_EACH (given, &arguments->options) {
        const char *name = given->spec->name;
        if ((!options->pushes && text_starts_with(name, "push-")) ||
            (!options->listens && text_starts_with(name, "listen-")))
            return error_set(error, "--%s does nothing without --%.*s; give that too", name,
                             (int)strcspn(name, "-"), name);
    }
    return (!options->pushes || parse_push(&options->push, arguments, error)) &&
           (!options->listens || parse_listen(&options->endpoint, arguments, error)) &&
           parse_labels(&options->rules, arguments, error);
}

void net_options_deinit(struct net_options *options)
{
    url_deinit(&options->push.url);
    free(options->push.path);
    SSL_CTX_free(options->push.tls);
    secret_deinit(&options->push.secret);
    secret_deinit(&options->endpoint.token);
    VECTOR_DEINIT(&options->rules.kept);
    VECTOR_DEINIT(&options->rules.dropped);
}
