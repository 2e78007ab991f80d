#include "cli/kubectl/pod.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    DISTROLESS_USER = 65532
};

const char *privilege_name(size_t index)
{
    static const char *const names[] = {"auto", "job", "ptrace", "perf", "bpf"};
    return index < ARRAY_LENGTH(names) ? names[index] : NULL;
}

static const char *or_else(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static bool fail_with_names(const struct pod *pod, struct error *error)
{
    SCOPED(buffer_deinit) struct buffer names = {0};
    yajl_val containers = tree_at(pod->object, "spec containers");
    for (size_t i = 0; tree_item(containers, i); i++)
        buffer_format(&names, "%s%s", i ? ", " : "",
                      or_else(tree_string(tree_item(containers, i), "name"), "?"));
    return error_set(error, "it has no container \"%s\"; give -c one of %s", pod->container,
                     buffer_string(&names));
}

bool pod_init(struct pod *pod, yajl_val object, const struct pod_wishes *wishes,
              struct error *error)
{
    const char *first = tree_string(tree_item(tree_at(object, "spec containers"), 0), "name");
    const char *marked =
        tree_string(object, "metadata annotations kubectl.kubernetes.io/default-container");
    *pod = (struct pod){
        .object = object,
        .name = or_else(tree_string(object, "metadata name"), "?"),
        .namespace = or_else(tree_string(object, "metadata namespace"), "default"),
        .container = or_else(wishes->container, or_else(marked, or_else(first, "?"))),
    };
    pod->spec = tree_named(object, "spec containers", pod->container);
    pod->status = tree_named(object, "status containerStatuses", pod->container);
    if (!pod->spec) {
        pod->spec = tree_named(object, "spec initContainers", pod->container);
        pod->status = tree_named(object, "status initContainerStatuses", pod->container);
    }
    if (!pod->spec)
        return fail_with_names(pod, error);
    if (!tree_at(pod->status, "state running"))
        return error_set(
            error, "its container %s is not running (%s); `kubectl describe pod %s` tells why",
            pod->container,
            or_else(tree_string(pod->status, "state waiting reason"),
                    or_else(tree_string(pod->status, "state terminated reason"),
                            or_else(tree_string(object, "status phase"), "Unknown"))),
            pod->name);
    const char *id = text_base_name(or_else(tree_string(pod->status, "containerID"), ""));
    pod->container_id = id[strspn(id, "0123456789abcdef")] ? "" : id;
    return true;
}

void pod_deinit(struct pod *pod)
{
    VECTOR_DEINIT(&pod->ladder);
}

bool pod_shares_processes(const struct pod *pod)
{
    return tree_is_true(pod->object, "spec shareProcessNamespace") ||
           tree_is_true(pod->object, "spec hostPID");
}

/* The container's setting, else the pod's. */
static yajl_val setting(const struct pod *pod, const char *key)
{
    yajl_val own = tree_at(tree_at(pod->spec, "securityContext"), key);
    return own ? own : tree_at(tree_at(pod->object, "spec securityContext"), key);
}

static int64_t stated_id(const struct pod *pod, const char *key, const char *in_status)
{
    int64_t id = tree_integer(pod->status, in_status);
    return id >= 0 ? id : tree_integer(setting(pod, key), "");
}

static void choose_user(struct pod *pod, const struct pod_wishes *wishes)
{
    if (pod->probe.has_user) {
        pod->uid = pod->probe.uid;
        pod->gid = pod->probe.gid;
        return;
    }
    pod->uid = stated_id(pod, "runAsUser", "user linux uid");
    pod->gid = stated_id(pod, "runAsGroup", "user linux gid");
    /* Another image has another user. A wrong guess shows once its container runs. */
    if (wishes->image && pod->uid < 0)
        pod->uid = tree_is_true(setting(pod, "runAsNonRoot"), "") ? DISTROLESS_USER : 0;
    if (wishes->image && pod->gid < 0)
        pod->gid = pod->uid == DISTROLESS_USER ? DISTROLESS_USER : 0;
}

static bool is_known_as_other_than_root(const struct pod *pod)
{
    return pod->uid > 0 || (pod->uid < 0 && tree_is_true(setting(pod, "runAsNonRoot"), ""));
}

bool pod_is_closed_to(const struct pod *pod, enum privilege privilege)
{
    return pod->probe.yama > (privilege == PRIVILEGE_JOB ? 0 : 2);
}

void pod_plan(struct pod *pod, const struct pod_wishes *wishes)
{
    choose_user(pod, wishes);
    /* To read root we need all its capabilities, which may be far more than SYS_PTRACE. */
    bool is_mighty = !is_known_as_other_than_root(pod) &&
                     (tree_is_true(pod->spec, "securityContext privileged") ||
                      tree_item(tree_at(pod->spec, "securityContext capabilities add"), 0));
    bool wants_ptrace = pod->probe.yama > 0 || pod->probe.has_other_users || is_mighty;
    pod->ladder.count = 0;
    for (enum privilege next = PRIVILEGE_BPF; next > PRIVILEGE_AUTO; next--) {
        bool is_offered = next == PRIVILEGE_JOB ? wishes->examines || !pod_is_closed_to(pod, next)
                          : next == PRIVILEGE_PTRACE ? wants_ptrace
                                                     : next <= wishes->for_engine;
        if (wishes->forced ? next == wishes->forced : is_offered)
            VECTOR_PUSH(&pod->ladder, (struct rung){next});
    }
    /* Some policies insist on this. It comes last, since the executable then may need Python. */
    struct rung last = {pod->ladder.items[pod->ladder.count - 1].privilege, .read_only = true};
    VECTOR_PUSH(&pod->ladder, last);
}

static void write_list(struct json_writer *json, const char *const *words, size_t count)
{
    json_begin_array(json);
    for (size_t i = 0; i < count; i++)
        if (words[i])
            json_string(json, words[i]);
    json_end_array(json);
}

static void write_capabilities(struct json_writer *json, const struct pod *pod,
                               const struct pod_wishes *wishes, enum privilege privilege)
{
    if (privilege == PRIVILEGE_JOB && !is_known_as_other_than_root(pod)) {
        tree_copy(json, tree_at(pod->spec, "securityContext"), "capabilities");
        return;
    }
    /* Another user's environment, with its rank, and its files are closed even to root. */
    const char *added[] = {
        "SYS_PTRACE",
        pod->uid != 0 ? "DAC_OVERRIDE" : NULL,
        privilege >= PRIVILEGE_PERF ? "PERFMON" : NULL,
        privilege == PRIVILEGE_PERF && wishes->kernel ? "SYSLOG" : NULL,
        privilege == PRIVILEGE_BPF ? "BPF" : NULL,
    };
    json_begin_object(json_key(json, "capabilities"));
    write_list(json_key(json, "drop"), (const char *[]){"ALL"}, 1);
    if (privilege > PRIVILEGE_JOB)
        write_list(json_key(json, "add"), added, ARRAY_LENGTH(added));
    json_end_object(json);
}

static void write_security(struct json_writer *json, const struct pod *pod,
                           const struct pod_wishes *wishes, struct rung rung)
{
    bool as_job = rung.privilege == PRIVILEGE_JOB;
    json_begin_object(json_key(json, "securityContext"));
    if (!as_job || pod->uid >= 0)
        json_integer(json_key(json, "runAsUser"), as_job ? pod->uid : 0);
    if (as_job && pod->gid >= 0)
        json_integer(json_key(json, "runAsGroup"), pod->gid);
    json_boolean(json_key(json, "runAsNonRoot"), as_job && is_known_as_other_than_root(pod));
    json_boolean(json_key(json, "allowPrivilegeEscalation"), false);
    if (rung.read_only)
        json_boolean(json_key(json, "readOnlyRootFilesystem"), true);
    write_capabilities(json, pod, wishes, rung.privilege);
    /* The default profile closes perf to those without PERFMON, which the job itself may use. */
    if (!as_job || wishes->for_engine < PRIVILEGE_PERF || setting(pod, "seccompProfile")) {
        json_begin_object(json_key(json, "seccompProfile"));
        json_string(json_key(json, "type"), "RuntimeDefault");
        json_end_object(json);
    }
    /* Security modules let a process read only those of its own kind. */
    tree_copy(json, tree_at(pod->spec, "securityContext"), "seLinuxOptions");
    tree_copy(json, tree_at(pod->spec, "securityContext"), "appArmorProfile");
    json_end_object(json);
}

/* The kubelet would expand $(NAME), and turns $$ into $. */
static char *escape_dollars(const char *script)
{
    SCOPED(buffer_deinit) struct buffer escaped = {0};
    for (const char *at = script; *at; at++)
        buffer_add(&escaped, *at == '$' ? "$$" : at, *at == '$' ? 2 : 1);
    return heap_copy_string(buffer_string(&escaped));
}

/* Without a name, only what two containers must share for one to stand for the other. */
static void write_container(struct json_writer *json, const struct pod *pod,
                            const struct pod_wishes *wishes, struct rung rung, const char *name)
{
    const char *release = "sidelight-" SIDELIGHT_VERSION;
    SCOPED_FREE char *start = escape_dollars(kubectl_script_start);
    SCOPED_FREE char *keep = escape_dollars(kubectl_script_keep);
    json_begin_object(json);
    if (name)
        json_string(json_key(json, "name"), name);
    json_string(json_key(json, "targetContainerName"), pod->container);
    json_string(json_key(json, "image"), or_else(wishes->image, tree_string(pod->spec, "image")));
    json_string(json_key(json, "imagePullPolicy"), "IfNotPresent");
    write_security(json, pod, wishes, rung);
    json_string(json_key(json, "workingDir"), "/");
    write_list(json_key(json, "command"), (const char *[]){"sh", "-c", start, release, keep}, 5);
    if (name) {
        SCOPED_FREE char *patience = heap_format("%u", wishes->patience);
        SCOPED_FREE char *stay = heap_format("%u", wishes->keep);
        write_list(json_key(json, "args"), (const char *[]){patience, stay}, 2);
    }
    json_end_object(json);
}

char *pod_patch(const struct pod *pod, const struct pod_wishes *wishes, struct rung rung,
                const char *name)
{
    char *text = NULL;
    size_t length = 0;
    struct json_writer json = {.stream = open_memstream(&text, &length)};
    if (!json.stream)
        abort();
    json_begin_object(&json);
    json_begin_object(json_key(&json, "spec"));
    json_begin_array(json_key(&json, "ephemeralContainers"));
    write_container(&json, pod, wishes, rung, name);
    json_end_array(&json);
    json_end_object(&json);
    json_end_object(&json);
    fclose(json.stream);
    text[length - 1] = '\0';
    return text;
}

const char *pod_find_kept(const struct pod *pod, const struct pod_wishes *wishes, struct rung rung)
{
    SCOPED_FREE char *patch = pod_patch(pod, wishes, rung, NULL);
    SCOPED(tree_destroy) yajl_val parsed = yajl_tree_parse(patch, NULL, 0);
    yajl_val wanted = tree_item(tree_at(parsed, "spec ephemeralContainers"), 0);
    yajl_val containers = tree_at(pod->object, "spec ephemeralContainers");
    for (size_t i = 0; tree_item(containers, i); i++) {
        yajl_val container = tree_item(containers, i);
        const char *name = or_else(tree_string(container, "name"), "");
        const char *stay = or_else(tree_string(tree_item(tree_at(container, "args"), 1), ""), "0");
        yajl_val status = tree_named(pod->object, "status ephemeralContainerStatuses", name);
        if (strcmp(stay, "0") != 0 && tree_at(status, "state running") &&
            tree_holds(container, wanted))
            return name;
    }
    return NULL;
}

char *pod_describe(const struct pod *pod, struct rung rung)
{
    static const char *const added[] = {[PRIVILEGE_PTRACE] = "SYS_PTRACE",
                                        [PRIVILEGE_PERF] = "SYS_PTRACE and PERFMON",
                                        [PRIVILEGE_BPF] = "SYS_PTRACE, PERFMON and BPF"};
    if (rung.privilege > PRIVILEGE_JOB)
        return heap_format("root with %s", added[rung.privilege]);
    if (pod->uid > 0)
        return heap_format("uid %lld with no capabilities", (long long)pod->uid);
    return heap_format("%s with %s capabilities", pod->uid ? "the image's user" : "root",
                       is_known_as_other_than_root(pod) ? "no" : "the job's");
}

bool pod_check_start(yajl_val object, const char *name, bool *is_running, struct error *error)
{
    yajl_val status = tree_named(object, "status ephemeralContainerStatuses", name);
    yajl_val ended = tree_at(status, "state terminated");
    yajl_val state = ended ? ended : tree_at(status, "state waiting");
    const char *reason = or_else(tree_string(state, "reason"), "");
    const char *message = or_else(tree_string(state, "message"), "no message");
    const char *phase = or_else(tree_string(object, "status phase"), "");
    *is_running = tree_at(status, "state running");
    if (!tree_named(object, "spec ephemeralContainers", name))
        return error_set(error, "it was replaced by another pod of that name; try again");
    if (strcmp(phase, "Succeeded") == 0 || strcmp(phase, "Failed") == 0)
        return error_set(error, "it has ended (%s)", phase);
    if (strstr(reason, "Image"))
        return error_set(error,
                         "the node cannot pull the image (%s: %.400s); give --image one with a "
                         "shell that it can",
                         reason, message);
    if (ended || strstr(reason, "Error"))
        return error_set(error,
                         "our container %s did not start (%s: %.400s); give --image one with sh, "
                         "sleep, cat, chmod and wc",
                         name, reason, message);
    return true;
}
