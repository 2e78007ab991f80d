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

enum perf_failure perf_failure_of(int number)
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

int perf_open_on(const struct perf_event_attr *attributes, pid_t tid, int cpu,
                 enum perf_failure *failure)
{
    *failure = PERF_REFUSED;
    errno = EPERM;
    if (seccomp_denies(CALL_PERF))
        return -1;
    struct perf_event_attr copy = *attributes; /* The kernel may write its own size to it. */
    int opened = (int)syscall(SYS_perf_event_open, &copy, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    *failure = opened < 0 ? perf_failure_of(errno) : PERF_NO_ROOM;
    struct rlimit files;
    if (opened >= 0 && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
        (rlim_t)opened + SPARE_DESCRIPTORS >= files.rlim_cur) {
        scope_close(&opened);
        errno = EMFILE;
    }
    return opened;
}

int perf_open(const struct perf_event_attr *attributes, pid_t tid, enum perf_failure *failure)
{
    return perf_open_on(attributes, tid, -1, failure);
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

/* Flags that older headers lack, by their bits in the word that follows read_format. */
enum newer_flag {
    INHERIT_THREAD = 35,
    REMOVE_ON_EXEC = 36,
};

static void set_flag(struct perf_event_attr *attributes, enum newer_flag flag)
{
    char *place = (char *)attributes + offsetof(struct perf_event_attr, read_format) +
                  sizeof attributes->read_format;
    uint64_t flags = 0;
    memcpy(&flags, place, sizeof flags);
    flags |= 1ULL << flag;
    memcpy(place, &flags, sizeof flags);
}

/* Both came with Linux 5.13. */
static bool has_newer_flags(void)
{
    static int answer = -1;
    if (answer < 0) {
        struct perf_event_attr trial = perf_attributes(&least_event);
        trial.disabled = trial.inherit = true;
        set_flag(&trial, INHERIT_THREAD);
        enum perf_failure failure;
        SCOPED_CLOSE int opened = perf_open(&trial, 0, &failure);
        answer = opened >= 0 || failure != PERF_UNSUPPORTED;
    }
    return answer;
}

bool perf_inherit(struct perf_event_attr *attributes, bool to_children)
{
    attributes->inherit = true;
    if (!to_children && has_newer_flags())
        set_flag(attributes, INHERIT_THREAD);
    return to_children || has_newer_flags();
}

void perf_end_at_exec(struct perf_event_attr *attributes)
{
    if (has_newer_flags())
        set_flag(attributes, REMOVE_ON_EXEC);
}
