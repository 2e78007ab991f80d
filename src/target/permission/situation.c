#include "target/permission/situation.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"

/* The kernel gives the machine's first user namespace this inode. */
#define FIRST_USER_NAMESPACE 0xeffffffdU

enum {
    ANCESTRY_LIMIT = 256,
    MAP_LIMIT = 16 << 10
};

static const char *const setting_names[SETTING_COUNT] = {
    [SETTING_YAMA] = "kernel.yama.ptrace_scope",
    [SETTING_PARANOID] = "kernel.perf_event_paranoid",
    [SETTING_KPTR] = "kernel.kptr_restrict",
    [SETTING_BPF] = "kernel.unprivileged_bpf_disabled",
};

static struct standing standing;
static struct buffer our_uid_map;

const char *setting_name(enum setting setting)
{
    return setting_names[setting];
}

static int read_setting(enum setting setting)
{
    SCOPED_FREE char *path = heap_format("/proc/sys/%s", setting_names[setting]);
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!file_load(AT_FDCWD, path, 32, &text) || !text.length)
        return SETTING_ABSENT;
    return (int)strtol(text.data, NULL, 10);
}

static void find_standing(void)
{
    struct credentials ours;
    credentials_of_self(&ours);
    struct stat namespace;
    standing = (struct standing){
        .uid = ours.uids[ID_REAL],
        .gid = ours.gids[ID_REAL],
        .effective = ours.effective,
        .bounding = ours.bounding,
        .own_user_namespace =
            stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != FIRST_USER_NAMESPACE,
        .has_perfmon = prctl(PR_CAPBSET_READ, (unsigned long)CAP_BPF) >= 0,
    };
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        standing.settings[setting] = read_setting(setting);
    file_load(AT_FDCWD, "/proc/self/uid_map", MAP_LIMIT, &our_uid_map);
}

const struct standing *standing_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_standing);
    return &standing;
}

struct id_range {
    uint64_t inside, outside, count;
};

static bool next_range(const char **text, struct id_range *range)
{
    char *end = NULL;
    range->inside = strtoull(*text, &end, 10);
    range->outside = strtoull(end, &end, 10);
    range->count = strtoull(end, &end, 10);
    *text = end;
    return range->count;
}

/* Another namespace's map gives its ids as we know them. One below ours has none that we lack. */
static bool is_within_ours(const char *map)
{
    for (struct id_range theirs; next_range(&map, &theirs);) {
        bool within = false;
        const char *text = buffer_string(&our_uid_map);
        for (struct id_range ours; next_range(&text, &ours);)
            within |= theirs.outside >= ours.inside &&
                      theirs.outside + theirs.count <= ours.inside + ours.count;
        if (!within)
            return false;
    }
    return true;
}

/* The link in ns/ is closed to whoever is refused, but anyone may read the map of ids. */
static enum kinship find_kinship(const struct process *process, bool may_look)
{
    SCOPED(buffer_deinit) struct buffer map = {0};
    if (!process_load(process, "uid_map", MAP_LIMIT, &map) ||
        strcmp(buffer_string(&map), buffer_string(&our_uid_map)) == 0)
        return KIN_SAME;
    bool capable = standing.effective & CAPABILITY(SYS_PTRACE);
    if (may_look)
        return capable ? KIN_BELOW : KIN_OWNED;
    bool outside = standing.own_user_namespace && (capable || !is_within_ours(buffer_string(&map)));
    return outside ? KIN_FOREIGN : KIN_BELOW;
}

static bool descends_from_us(pid_t parent)
{
    for (int depth = 0; parent > 0 && parent != getpid() && depth < ANCESTRY_LIMIT; depth++) {
        struct proc_stat stat;
        SCOPED_FREE char *path = heap_format("/proc/%d/stat", parent);
        parent = proc_read_stat(AT_FDCWD, path, &stat) ? stat.parent : 0;
    }
    return parent == getpid();
}

static bool all_are(const uint32_t ids[static ID_KINDS], uint32_t id)
{
    return ids[ID_REAL] == id && ids[ID_EFFECTIVE] == id && ids[ID_SAVED] == id;
}

bool situation_find(struct situation *situation, const struct process *process)
{
    *situation = (struct situation){.us = *standing_get()};
    const struct standing *us = &situation->us;
    struct credentials *job = &situation->job;
    SCOPED(buffer_deinit) struct buffer status = {0};
    SCOPED_CLOSE int private_file = process_open(process, "mem", O_PATH);
    struct stat owner;
    if (!process_load(process, "status", MIB, &status) ||
        !credentials_parse(buffer_string(&status), job) || fstat(private_file, &owner) != 0)
        return false;

    /* Following this link takes the lesser of the kernel's two checks, which Yama has no part in.
     */
    SCOPED_CLOSE int root = process_open(process, "root", O_PATH);
    bool may_look = root >= 0 || errno != EACCES;
    situation->kinship = find_kinship(process, may_look);

    /* Root owns the files of a process that is not dumpable, which says nothing if it is root's. */
    bool alike = all_are(job->uids, us->uid) && all_are(job->gids, us->gid);
    situation->undumpable = owner.st_uid != job->uids[ID_EFFECTIVE];
    if (!may_look && alike && us->uid == 0 && situation->kinship == KIN_SAME &&
        !(job->permitted & ~us->effective))
        situation->undumpable = situation->undumpable_is_guess = true;

    situation->yama_exempts = descends_from_us(job->parent);
    situation->inherits = situation->yama_exempts && alike && situation->kinship == KIN_SAME;
    return true;
}
