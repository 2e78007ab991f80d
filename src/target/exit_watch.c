#include "target/exit_watch.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"

/* The kernel's struct pidfd_info in its first size, which older headers lack. */
struct exit_information {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t status;
};

#define GET_INFORMATION _IOWR(0xff, 11, struct exit_information)
#define WANT_EXIT_STATUS (1U << 3)

enum {
    STAT_SLEEPS = 35
};

int exit_watch_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int exit_watch_status(int watch, int directory)
{
    /* Where we may not trace the process, its status shows as 0, and so does that it sleeps. */
    struct proc_stat stat;
    uint64_t sleeps = 0;
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (file_load(directory, "stat", 4 * KIB, &text) &&
        proc_parse_stat(buffer_string(&text), &stat))
        return stat.exit_status ||
                       (proc_parse_stat_field(buffer_string(&text), STAT_SLEEPS, &sleeps) && sleeps)
                   ? stat.exit_status
                   : -1;
    struct exit_information information = {.mask = WANT_EXIT_STATUS};
    if (ioctl(watch, GET_INFORMATION, &information) != 0 || !(information.mask & WANT_EXIT_STATUS))
        return -1;
    return information.status;
}
