#include "target/pid_counter.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/scope.h"

void pid_counter_init(struct pid_counter *counter)
{
    *counter = (struct pid_counter){open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    /* LXCFS puts a file of its own there, which is seconds behind. */
    struct statfs system;
    if (counter->file >= 0 &&
        (fstatfs(counter->file, &system) != 0 || system.f_type != PROC_SUPER_MAGIC))
        scope_close(&counter->file);
}

void pid_counter_deinit(struct pid_counter *counter)
{
    scope_close(&counter->file);
}

/* The last field is the newest pid. gVisor leaves it at 0. */
uint64_t pid_counter_changed_at(struct pid_counter *counter, uint64_t now)
{
    char text[96];
    ssize_t length = counter->file < 0 ? 0 : pread(counter->file, text, sizeof text - 1, 0);
    text[MAX(length, 0)] = '\0';
    const char *last = strrchr(text, ' ');
    uint64_t newest = last ? strtoull(last, NULL, 10) : 0;
    if (!newest || newest != counter->newest)
        counter->changed_at = now;
    counter->newest = newest;
    return counter->changed_at;
}
