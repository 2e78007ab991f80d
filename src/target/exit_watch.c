#include "target/exit_watch.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's struct pidfd_info in its first size, which older headers lack. */
struct exit_information {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t status;
};

#define GET_INFORMATION _IOWR(0xff, 11, struct exit_information)
#define WANT_EXIT_STATUS (1U << 3)

int exit_watch_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int exit_watch_status(int watch, int directory)
{
    struct proc_stat stat;
    if (proc_read_stat(directory, "stat", &stat))
        return stat.exit_status;
    struct exit_information information = {.mask = WANT_EXIT_STATUS};
    if (ioctl(watch, GET_INFORMATION, &information) != 0 || !(information.mask & WANT_EXIT_STATUS))
        return -1;
    return information.status;
}
