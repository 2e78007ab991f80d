#include "target/sight.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/mounts.h"
#include "target/permission/credentials.h"
#include "target/proc.h"

/* The kernel gives the machine's first PID namespace this inode. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

static struct sight sight;

static enum sight_proc examine_proc(void)
{
    SCOPED(buffer_deinit) struct buffer status = {0};
    struct stat link;
    if (!file_load(AT_FDCWD, "/proc/self/status", MIB, &status)) {
        if (errno != ENOENT)
            return SIGHT_PROC_OURS; /* Out of descriptors, say, which the next open will tell. */
        /* The link leads nowhere in the /proc of a namespace that we are not in. */
        return lstat("/proc/self", &link) == 0 ? SIGHT_PROC_FOREIGN : SIGHT_PROC_MISSING;
    }
    int64_t pid = 0;
    bool differs = proc_parse_status(buffer_string(&status), "Tgid", &pid) && pid != getpid();
    return differs || proc_is_nested(buffer_string(&status)) ? SIGHT_PROC_FOREIGN : SIGHT_PROC_OURS;
}

static bool hides_processes(const struct mount *proc)
{
    const char *level = mount_option(proc, "hidepid");
    if (!level || text_starts_with(level, "0") || text_starts_with(level, "off"))
        return false;
    /* One group sees all, root's unless another is named. */
    const char *group = mount_option(proc, "gid");
    gid_t exempt = group ? (gid_t)strtoul(group, NULL, 10) : 0;
    return text_starts_with(level, "ptraceable") || (getegid() != exempt && !group_member(exempt));
}

static bool has_hidepid(void)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    file_load(AT_FDCWD, "/proc/self/mountinfo", 16 * MIB, &text);
    bool hides = false;
    struct mount mount;
    for (char *rest = text.data; mounts_next(&rest, &mount);)
        if (strcmp(mount.point, "/proc") == 0)
            hides = hides_processes(&mount);
    return hides;
}

static void look_around(void)
{
    struct credentials ours;
    credentials_of_self(&ours);
    struct stat namespace;
    sight.own_pid_namespace =
        stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE;
    sight.in_container = sight.own_pid_namespace || !(ours.bounding & CAPABILITY(SYS_ADMIN));
    sight.hidepid = !(ours.effective & CAPABILITY(SYS_PTRACE)) && has_hidepid();
}

static void check_proc(void)
{
    sight.proc = examine_proc();
}

/* Every command asks for this much; the rest matters only after a failure. */
static bool proc_is_ours(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, check_proc);
    return sight.proc == SIGHT_PROC_OURS;
}

const struct sight *sight_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    proc_is_ours();
    pthread_once(&once, look_around);
    return &sight;
}

bool sight_check(struct error *error)
{
    if (proc_is_ours())
        return true;
    error_set(error, "cannot look at processes");
    sight_explain(error);
    return false;
}

bool sight_is_hidden(pid_t pid)
{
    if (!sight_get()->hidepid || (getpgid(pid) < 0 && errno == ESRCH))
        return false;
    SCOPED_FREE char *path = heap_format("/proc/%d/stat", pid);
    return access(path, R_OK) != 0;
}

static void diagnose_proc(struct diagnosis *diagnosis)
{
    if (sight.proc == SIGHT_PROC_MISSING) {
        diagnosis_add_cause(diagnosis, "no_proc", "/proc is missing");
        diagnosis_add_fix(
            diagnosis, (struct fix_words){.text = "mount it", .shell = "mount -t proc proc /proc"});
        return;
    }
    diagnosis_add_cause(diagnosis, "foreign_proc",
                        "/proc belongs to another PID namespace than ours, so its pids would lead "
                        "to the wrong processes");
    diagnosis_add_fix(diagnosis, (struct fix_words){.text = "give us a /proc of our own",
                                                    .shell = "unshare --mount-proc"});
    diagnosis_add_fix(diagnosis,
                      (struct fix_words){.text = "with nsenter, give both --pid and --mount"});
}

/* Whoever may read a process also sees it, and so the mount need not change. */
static void diagnose_hidepid(struct diagnosis *diagnosis)
{
    diagnosis_add_cause(diagnosis, "hidepid",
                        "/proc is mounted with hidepid, which hides the processes that we may not "
                        "read");
    diagnosis_add_fix(diagnosis, (struct fix_words){.text = "run as the job's user and group"});
    SCOPED_FREE char *flags = heap_format("--user 0:%u --cap-add SYS_PTRACE", getgid());
    struct fix_words as_root = {.text = "run as root", .shell = "sudo"};
    if (sight.in_container)
        as_root = (struct fix_words){
            "run as root with the SYS_PTRACE capability",
            "securityContext: {runAsUser: 0, capabilities: {add: [SYS_PTRACE]}}", flags};
    diagnosis_add_fix(diagnosis, as_root);
}

static void diagnose_namespace(struct diagnosis *diagnosis)
{
    diagnosis_add_cause(diagnosis, "pid_namespace",
                        "from this container's PID namespace we see no process outside it");
    diagnosis_add_fix(diagnosis,
                      (struct fix_words){"if the job is in another container, share its namespace",
                                         "shareProcessNamespace: true", "--pid container:NAME"});
    diagnosis_add_fix(diagnosis,
                      (struct fix_words){.text = "give `kubectl debug` --target=CONTAINER"});
}

void sight_diagnose(pid_t pid, struct diagnosis *diagnosis)
{
    if (sight_get()->proc != SIGHT_PROC_OURS) {
        diagnose_proc(diagnosis);
        return;
    }
    bool hidden = pid ? sight_is_hidden(pid) : sight.hidepid;
    if (hidden)
        diagnose_hidepid(diagnosis);
    if (sight.own_pid_namespace && !(pid && hidden))
        diagnose_namespace(diagnosis);
}

bool sight_explain(struct error *error)
{
    SCOPED(diagnosis_deinit) struct diagnosis diagnosis = {0};
    sight_diagnose(0, &diagnosis);
    diagnosis_advise(&diagnosis, error);
    return diagnosis.causes.count;
}
