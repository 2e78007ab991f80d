#include "target/permission/credentials.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/proc.h"

static const char *const names[] = {
    "CHOWN",
    "DAC_OVERRIDE",
    "DAC_READ_SEARCH",
    "FOWNER",
    "FSETID",
    "KILL",
    "SETGID",
    "SETUID",
    "SETPCAP",
    "LINUX_IMMUTABLE",
    "NET_BIND_SERVICE",
    "NET_BROADCAST",
    "NET_ADMIN",
    "NET_RAW",
    "IPC_LOCK",
    "IPC_OWNER",
    "SYS_MODULE",
    "SYS_RAWIO",
    "SYS_CHROOT",
    "SYS_PTRACE",
    "SYS_PACCT",
    "SYS_ADMIN",
    "SYS_BOOT",
    "SYS_NICE",
    "SYS_RESOURCE",
    "SYS_TIME",
    "SYS_TTY_CONFIG",
    "MKNOD",
    "LEASE",
    "AUDIT_WRITE",
    "AUDIT_CONTROL",
    "SETFCAP",
    "MAC_OVERRIDE",
    "MAC_ADMIN",
    "SYSLOG",
    "WAKE_ALARM",
    "BLOCK_SUSPEND",
    "AUDIT_READ",
    "PERFMON",
    "BPF",
    "CHECKPOINT_RESTORE",
};

static bool parse_ids(const char *status, const char *key, uint32_t ids[static ID_KINDS])
{
    const char *at = proc_status_value(status, key);
    for (int kind = 0; at && kind < ID_KINDS; kind++) {
        char *end = NULL;
        ids[kind] = (uint32_t)strtoul(at, &end, 10);
        at = end == at ? NULL : end;
    }
    return at;
}

static uint64_t parse_number(const char *status, const char *key, int base)
{
    const char *at = proc_status_value(status, key);
    return at ? strtoull(at, NULL, base) : 0;
}

bool credentials_parse(const char *status, struct credentials *credentials)
{
    *credentials = (struct credentials){.permitted = parse_number(status, "CapPrm", 16),
                                        .effective = parse_number(status, "CapEff", 16),
                                        .bounding = parse_number(status, "CapBnd", 16),
                                        .parent = (pid_t)parse_number(status, "PPid", 10),
                                        .tracer = (pid_t)parse_number(status, "TracerPid", 10)};
    return parse_ids(status, "Uid", credentials->uids) &&
           parse_ids(status, "Gid", credentials->gids);
}

void credentials_of_self(struct credentials *credentials)
{
    *credentials = (struct credentials){0};
    uint32_t *uids = credentials->uids;
    uint32_t *gids = credentials->gids;
    getresuid(&uids[ID_REAL], &uids[ID_EFFECTIVE], &uids[ID_SAVED]);
    getresgid(&gids[ID_REAL], &gids[ID_EFFECTIVE], &gids[ID_SAVED]);

    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, halves);
    credentials->permitted = (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
    credentials->effective = (uint64_t)halves[1].effective << 32 | halves[0].effective;
    for (unsigned long number = 0; number < ARRAY_LENGTH(names); number++)
        if (prctl(PR_CAPBSET_READ, number) > 0)
            credentials->bounding |= UINT64_C(1) << number;
}

const char *capability_name(int number)
{
    return number >= 0 && (size_t)number < ARRAY_LENGTH(names) ? names[number] : NULL;
}

void capabilities_add_names(struct buffer *out, uint64_t set, const char *joint,
                            const char *last_joint)
{
    set &= (UINT64_C(1) << ARRAY_LENGTH(names)) - 1;
    for (bool first = true; set; first = false) {
        const char *name = names[__builtin_ctzll(set)];
        set &= set - 1;
        if (!first)
            buffer_add_string(out, set ? joint : last_joint);
        buffer_add_string(out, name);
    }
}

void capabilities_add_phrase(struct buffer *out, uint64_t set)
{
    buffer_add_string(out, "the ");
    capabilities_add_names(out, set, ", ", " and ");
    buffer_add_string(out, set & (set - 1) ? " capabilities" : " capability");
}
