#include "target/file_rights.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"

#define STATUS_LIMIT MIB /* There is room for the 65,536 groups that a process can have. */
#define READING_CAPABILITIES (CAPABILITY(DAC_OVERRIDE) | CAPABILITY(DAC_READ_SEARCH))

/* The line has the real, effective, saved and file-system ids, in that order. */
static bool parse_file_id(const char *status, const char *key, uint32_t *id)
{
    const char *at = proc_status_value(status, key);
    for (int field = 0; at && field <= ID_KINDS; field++) {
        char *end = NULL;
        *id = (uint32_t)strtoul(at, &end, 10);
        at = end == at ? NULL : end;
    }
    return at;
}

static bool shares_user_namespace(const struct process *process)
{
    struct stat ours;
    struct stat theirs;
    return stat("/proc/self/ns/user", &ours) != 0 ||
           (fstatat(process->directory, "ns/user", &theirs, 0) == 0 &&
            ours.st_ino == theirs.st_ino);
}

bool file_rights_read(struct file_rights *rights, struct process *process)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct credentials credentials;
    if (!process_load(process, "status", STATUS_LIMIT, &text))
        return false;
    const char *status = buffer_string(&text);
    if (!credentials_parse(status, &credentials) || !parse_file_id(status, "Uid", &rights->user) ||
        !parse_file_id(status, "Gid", &rights->group))
        return false;
    for (const char *at = proc_status_value(status, "Groups"); at && *at >= '0' && *at <= '9';) {
        char *end = NULL;
        VECTOR_PUSH(&rights->groups, (gid_t)strtoul(at, &end, 10));
        at = end + strspn(end, " ");
    }
    /* Anyone can have every capability in a user namespace of their own. */
    rights->capabilities = credentials.effective & READING_CAPABILITIES;
    if (rights->capabilities && !shares_user_namespace(process))
        rights->capabilities = 0;
    /* Or it could name a file, and then borrow the rights of a set-user-id program. */
    return process_check(process) == PROCESS_UNCHANGED;
}

void file_rights_deinit(struct file_rights *rights)
{
    VECTOR_DEINIT(&rights->groups);
}

static bool keep_capabilities(uint64_t wanted)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, halves) != 0)
        return false;
    uint64_t before = (uint64_t)halves[1].effective << 32 | halves[0].effective;
    uint64_t after = ((uint64_t)halves[1].permitted << 32 | halves[0].permitted) & wanted;
    halves[0].effective = (uint32_t)after;
    halves[1].effective = (uint32_t)(after >> 32);
    return before == after || syscall(SYS_capset, &header, halves) == 0;
}

static bool has_no_other_groups(const struct file_rights *rights)
{
    int count = getgroups(0, NULL);
    SCOPED_FREE gid_t *ours = heap_allocate((size_t)MAX(count, 1), sizeof *ours);
    count = getgroups(count, ours);
    for (int i = 0; i < count; i++) {
        bool shared = ours[i] == rights->group;
        VECTOR_EACH (group, &rights->groups)
            shared |= *group == ours[i];
        if (!shared)
            return false;
    }
    return count >= 0;
}

bool file_rights_assume(const struct file_rights *rights)
{
    if (!keep_capabilities(CAPABILITY(SETUID) | CAPABILITY(SETGID)))
        return false;
    /* libc's setgroups would change every thread. */
    if (syscall(SYS_setgroups, rights->groups.count, rights->groups.items) != 0 &&
        !has_no_other_groups(rights))
        return false;
    /* These report no failure, only the id that held before. */
    setfsgid(rights->group);
    setfsuid(rights->user);
    return (gid_t)setfsgid(rights->group) == rights->group &&
           (uid_t)setfsuid(rights->user) == rights->user && keep_capabilities(rights->capabilities);
}
