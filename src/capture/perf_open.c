#include "capture/perf_open.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "target/permission/seccomp.h"
#include "target/proc.h"

enum {
    SPARE_DESCRIPTORS = 16
};

static const struct perf_event least_event = {"task-clock", PERF_TYPE_SOFTWARE,
                                              PERF_COUNT_SW_TASK_CLOCK, SCOPE_USER};

struct perf_event_attr perf_attributes(const struct perf_event *event)
{
    return (struct perf_event_attr){.type = event->type,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = event->config,
                                    .exclude_user = event->scope == SCOPE_KERNEL,
                                    .exclude_kernel = event->scope == SCOPE_USER,
                                    .exclude_hv = event->scope != SCOPE_ALL};
}

static enum perf_failure failure_of(int number)
{
    switch (number) {
    case ESRCH:
        return PERF_GONE;
    case EACCES:
    case EPERM:
    case ENOSYS:
        return PERF_REFUSED;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return PERF_NO_ROOM;
    default:
        return PERF_UNSUPPORTED;
    }
}

int perf_open(const struct perf_event_attr *attributes, pid_t tid, enum perf_failure *failure)
{
    *failure = PERF_REFUSED;
    if (seccomp_denies(CALL_PERF))
        return -1;
    struct perf_event_attr copy = *attributes; /* The kernel may write its own size to it. */
    int opened = (int)syscall(SYS_perf_event_open, &copy, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    *failure = opened < 0 ? failure_of(errno) : PERF_NO_ROOM;
    struct rlimit files;
    if (opened >= 0 && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
        (rlim_t)opened + SPARE_DESCRIPTORS >= files.rlim_cur)
        scope_close(&opened);
    return opened;
}

bool perf_is_refused(pid_t pid)
{
    struct perf_event_attr attributes = perf_attributes(&least_event);
    attributes.disabled = true;
    SCOPED_FREE char *path = heap_format("/proc/%d/task", pid);
    pid_list threads = {0};
    proc_list(AT_FDCWD, path, &threads);
    enum perf_failure failure = PERF_GONE;
    SCOPED_CLOSE int opened = -1;
    for (size_t i = 0; i < threads.count && failure == PERF_GONE; i++)
        opened = perf_open(&attributes, threads.items[i], &failure);
    VECTOR_DEINIT(&threads);
    return opened < 0 && failure == PERF_REFUSED;
}

/* inherit_thread, which older headers lack, is bit 35 of the flags that follow read_format. */
static void keep_to_threads(struct perf_event_attr *attributes)
{
    char *place = (char *)attributes + offsetof(struct perf_event_attr, read_format) +
                  sizeof attributes->read_format;
    uint64_t flags = 0;
    memcpy(&flags, place, sizeof flags);
    flags |= 1ULL << 35;
    memcpy(place, &flags, sizeof flags);
}

bool perf_inherit(struct perf_event_attr *attributes, bool to_children)
{
    attributes->inherit = true;
    if (to_children)
        return true;
    struct perf_event_attr trial = perf_attributes(&least_event);
    trial.disabled = trial.inherit = true;
    keep_to_threads(&trial);
    enum perf_failure failure;
    SCOPED_CLOSE int opened = perf_open(&trial, 0, &failure);
    if (opened < 0 && failure == PERF_UNSUPPORTED)
        return false;
    keep_to_threads(attributes);
    return true;
}
