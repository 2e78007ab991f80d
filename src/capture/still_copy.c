#include "capture/still_copy.h"

#include <sched.h>

/*
 * The proof. The kernel counts each time that it puts a thread on a CPU. Read that count, then
 * where the thread is: on our CPU, or asleep. Copy, and read the count again. If it is the same,
 * the thread was on no other CPU meanwhile, and it was not on this one, since we were. It is enough
 * that one of our threads was on that CPU between the first count and the copy, whichever copies.
 */

enum {
    ATTEMPTS = 3
};

struct sighting {
    struct proc_schedstat counters;
    struct proc_stat stat; /* Read after the counters. */
};

static enum activity judge(const struct visit *visit, struct capture *capture,
                           const struct sighting *sighting)
{
    if (sighting->stat.state != 'R')
        return ACTIVITY_WAITING;
    if (visit->displaced)
        return capture_apportion(capture);
    /* Leaving the CPU to us brings its run time up to date. */
    if (sighting->counters.runtime == capture->runtime_when_posted)
        return ACTIVITY_QUEUED;
    return visit->late ? capture_apportion(capture) : ACTIVITY_RUNNING;
}

/* For a thread that has switched lately, the last look is too old to say what it is doing. */
bool still_copy_trusts_look(const struct thread *thread)
{
    /* Our own last visit accounts for one arrival. */
    return thread->new_arrivals <= 1 && thread->stat.state == 'R';
}

static bool look_again(const struct visit *visit, struct thread *thread, struct sighting *sighting)
{
    if (still_copy_trusts_look(thread) && !visit->contested && !visit->late)
        return true;
    return thread_read_counters(thread, &sighting->counters) &&
           thread_read_stat(thread, &sighting->stat);
}

void still_copy(const struct visit *visit, struct capture *capture)
{
    struct thread *thread = capture->thread;
    struct sighting sighting = {thread->counters, thread->stat};
    if (!look_again(visit, thread, &sighting))
        return;
    bool may_skip = !capture->wants_waiting && !visit->displaced;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        bool runnable = sighting.stat.state == 'R';
        if (runnable && sighting.stat.cpu != visit->cpu)
            return;
        bool kept_waiting =
            visit->contested && sighting.counters.runtime == capture->runtime_when_posted;
        if (may_skip && (!runnable || kept_waiting)) {
            capture->activity = runnable ? ACTIVITY_QUEUED : ACTIVITY_WAITING;
            capture->result = CAPTURE_UNWANTED;
            return;
        }

        enum python_walk_result walked =
            capture_walk(capture, visit->snapshot, false, &capture->stack);
        if (walked == PYTHON_WALKED)
            capture_call_hook(capture);
        snapshot_update_plan(visit->snapshot, &capture->plan);

        uint64_t arrivals = sighting.counters.arrivals;
        if (!thread_read_counters(thread, &sighting.counters) ||
            (!visit->from_afar && sched_getcpu() != visit->cpu))
            return;
        if (sighting.counters.arrivals == arrivals) {
            if (walked == PYTHON_WALK_BROKEN)
                return;
            capture->activity = judge(visit, capture, &sighting);
            capture->result = walked == PYTHON_WALKED ? CAPTURE_EXACT : CAPTURE_STALE;
            return;
        }
        if (visit->from_afar || !thread_read_stat(thread, &sighting.stat))
            return;
    }
}
