#include "capture/scheduling.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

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
