#include "capture/scheduling.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PINNED_STACK_SIZE = 256 << 10
};

/* The kernel's struct sched_attr in its first size. glibc has it only from 2.41. */
struct scheduling_attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

void scheduling_ask_for_slice(uint64_t nanoseconds)
{
    prctl(PR_SET_TIMERSLACK, 1UL);
    struct scheduling_attributes attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        (attributes.policy != SCHED_OTHER && attributes.policy != SCHED_BATCH))
        return;
    /* A batch thread never preempts, and batch schedulers hand that policy down to us. */
    attributes.policy = SCHED_OTHER;
    attributes.runtime = nanoseconds;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool scheduling_start_pinned(pthread_t *thread, int cpu, void *(*run)(void *), void *argument)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PINNED_STACK_SIZE);
    pthread_attr_setaffinity_np(&attributes, sizeof only, &only);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void scheduling_unpin(pthread_t thread)
{
    cpu_set_t any;
    memset(&any, 0xff, sizeof any);
    pthread_setaffinity_np(thread, sizeof any, &any);
}

void scheduling_avoid(const cpu_set_t *busy)
{
    cpu_set_t allowed;
    cpu_set_t vacant;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0)
        return;
    CPU_AND(&vacant, &allowed, busy);
    CPU_XOR(&vacant, &vacant, &allowed);
    sched_setaffinity(0, sizeof vacant, CPU_COUNT(&vacant) ? &vacant : &allowed);
}
