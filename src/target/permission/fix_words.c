#include "target/permission/fix_words.h"

#include "base/scope.h"
#include "target/permission/seccomp.h"
#include "target/sight.h"

/* Returns `out`, with the joint appended unless it is empty. */
static struct buffer *joined(struct buffer *out, const char *joint)
{
    if (out->length)
        buffer_add_string(out, joint);
    return out;
}

static void describe_identity(struct buffer *text, const struct remedy *remedy)
{
    bool sets_user = remedy->sets_uid || remedy->sets_gid;
    if (sets_user)
        buffer_add_string(joined(text, ", and "), "run as ");
    if (remedy->sets_uid && remedy->uid == 0)
        buffer_add_string(text, "root");
    else if (remedy->sets_uid)
        buffer_format(text, "uid %u", remedy->uid);
    if (remedy->sets_gid)
        buffer_format(text, "%sgid %u", remedy->sets_uid ? " and " : "", remedy->gid);
    if (!remedy->capabilities)
        return;
    if (sets_user)
        buffer_add_string(text, " with ");
    else
        buffer_add_string(joined(text, ", and "), "add ");
    capabilities_add_phrase(text, remedy->capabilities);
}

static void describe(struct buffer *text, const struct remedy *remedy, const struct standing *us)
{
    if (remedy->detach)
        buffer_add_string(text, "detach the tracer");
    if (remedy->launch)
        buffer_add_string(joined(text, ", and "), "start the job with `sidelight run --`");
    if (remedy->leave_user_namespace)
        buffer_add_string(joined(text, ", and "), "run in the machine's user namespace");
    describe_identity(text, remedy);
    SCOPED(buffer_deinit) struct buffer calls = {0};
    for (enum gated_call call = 0; call < CALL_COUNT; call++)
        if (remedy->allowed_calls >> call & 1)
            buffer_add_string(joined(&calls, " and "), gated_call_name(call));
    if (calls.length)
        buffer_format(joined(text, ", and "), "allow %s in the seccomp profile", calls.data);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (remedy->settings[setting] == SETTING_ABSENT)
            continue;
        bool locked = setting == SETTING_YAMA && us->settings[setting] == 3;
        buffer_format(joined(text, ", and "), "set %s=%d %s", setting_name(setting),
                      remedy->settings[setting],
                      locked ? "in the machine's /etc/sysctl.d and reboot it" : "on the machine");
    }
}

static void write_pod(struct buffer *pod, const struct remedy *remedy)
{
    SCOPED(buffer_deinit) struct buffer context = {0};
    if (remedy->sets_uid)
        buffer_format(&context, "runAsUser: %u", remedy->uid);
    if (remedy->sets_gid)
        buffer_format(joined(&context, ", "), "runAsGroup: %u", remedy->gid);
    if (remedy->capabilities) {
        buffer_add_string(joined(&context, ", "), "capabilities: {add: [");
        capabilities_add_names(&context, remedy->capabilities, ", ", ", ");
        buffer_add_string(&context, "]}");
    }
    if (remedy->allowed_calls)
        buffer_add_string(joined(&context, ", "), "seccompProfile: {type: Unconfined}");
    if (remedy->leave_user_namespace)
        buffer_add_string(pod, "hostUsers: true");
    if (context.length)
        buffer_format(joined(pod, "\n"), "securityContext: {%s}", context.data);
}

static void write_docker(struct buffer *flags, const struct remedy *remedy)
{
    if (remedy->leave_user_namespace)
        buffer_add_string(flags, "--userns host");
    /* Given a uid alone, docker would pick the group. */
    if (remedy->sets_uid || remedy->sets_gid)
        buffer_format(joined(flags, " "), "--user %u:%u", remedy->uid, remedy->gid);
    if (remedy->capabilities) {
        buffer_add_string(joined(flags, " "), "--cap-add ");
        capabilities_add_names(flags, remedy->capabilities, " --cap-add ", " --cap-add ");
    }
    if (remedy->allowed_calls)
        buffer_add_string(joined(flags, " "), "--security-opt seccomp=unconfined");
}

static void write_shell(struct buffer *prefix, const struct remedy *remedy)
{
    if (remedy->sets_uid && remedy->uid == 0)
        buffer_add_string(prefix, "sudo");
    else if (remedy->sets_uid || remedy->sets_gid)
        buffer_format(prefix, "sudo -u '#%u' -g '#%u'", remedy->uid, remedy->gid);
}

/* Yama's 3 cannot be lowered while the machine runs. */
static void write_sysctl(struct buffer *command, const struct remedy *remedy,
                         const struct standing *us)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (remedy->settings[setting] != SETTING_ABSENT &&
            (setting != SETTING_YAMA || us->settings[setting] != 3))
            buffer_format(command, "%s %s=%d", command->length ? "" : "sysctl -w",
                          setting_name(setting), remedy->settings[setting]);
}

void fix_words_add(struct diagnosis *diagnosis, const struct remedy *remedy,
                   const struct standing *us)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer pod = {0};
    SCOPED(buffer_deinit) struct buffer docker = {0};
    SCOPED(buffer_deinit) struct buffer shell = {0};
    SCOPED(buffer_deinit) struct buffer sysctl = {0};
    describe(&text, remedy, us);
    if (sight_get()->in_container) {
        write_pod(&pod, remedy);
        write_docker(&docker, remedy);
    } else {
        write_shell(&shell, remedy);
    }
    write_sysctl(&sysctl, remedy, us);
    diagnosis_add_fix(diagnosis, (struct fix_words){buffer_string(&text), pod.data, docker.data,
                                                    shell.data, sysctl.data});
}
