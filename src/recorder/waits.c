/*
 * A sleeper's reason is read off the kernel, once for each sleep.
 *
 * A throttled thread looks just like one in a run queue, and the kernel tells of throttling only
 * when it is over, as a sum over the CPUs. So that sum is a credit, which is spent on the CPUs
 * where our threads wait and none of them runs.
 */
#include "recorder/waits.h"

#include <sched.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/heap.h"
#include "recorder/java.h"
#include "runtime/python/gil.h"
#include "target/system_calls.h"
#include "target/throttling.h"

#define LIMIT_LOOK_INTERVAL (20 * MILLISECOND)
#define LIMIT_SEARCH_INTERVAL (30 * SECOND) /* For a process that has had none. */
#define CREDIT_LIFETIME 3                   /* Periods. */

struct subject_limits {
    struct throttling throttling;
    uint64_t watched_since, last_look, search_due;
    uint64_t throttled_time, period; /* Of all its limits: the sum, and the longest. */
    int64_t credit;
    uint64_t credit_expires;
};

void subject_limits_destroy(struct subject_limits *limits)
{
    if (limits)
        throttling_deinit(&limits->throttling);
    free(limits);
}

/* A fault can as well wait for a lock, or for another process. */
static bool waits_for_page(const struct thread *thread)
{
    static const char *const marks[] = {"folio_wait", "folio_lock",  "wait_on_page",
                                        "lock_page",  "io_schedule", "swap"};
    char channel[128];
    if (!thread_read_channel(thread, channel, sizeof channel))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
        if (strstr(channel, marks[i]))
            return true;
    return false;
}

static const char *sleeper_reason(const struct subject *subject, const struct thread *thread)
{
    static const char disk[] = "disk";
    char state = thread->stat.state;
    if (state == 'T' || state == 't')
        return "stopped";
    struct thread_call call;
    /* A 32-bit program has other numbers. */
    if (!thread_read_call(thread, &call) || (call.pc | call.stack_pointer) <= UINT32_MAX)
        return state == 'D' && waits_for_page(thread) ? disk : NULL;
    if (call.number < 0)
        return waits_for_page(thread) ? disk : state == 'D' ? "page fault" : NULL;

    /* A timed wait that a stop has cut short goes on under another number. */
    bool may_be_futex = call.number == SYS_futex || call.number == SYS_restart_syscall;
    if (may_be_futex && subject->state == SUBJECT_PYTHON &&
        python_futex_is_gil(&subject->runtime, &subject->states, call.first_argument,
                            call.stack_pointer))
        return "GIL";
    const struct system_call *known = system_call_find(call.number);
    if (!known)
        return "system call";
    /* Pipes, sockets and terminals let a signal in. */
    return known->on_files && state == 'D' ? disk : known->name;
}

void waits_explain_sleeper(const struct subject *subject, struct subject_thread *thread)
{
    struct thread *sleeper = thread->capture.thread;
    if (thread->observation.kind != OBSERVED_STACK || thread->capture.activity != ACTIVITY_WAITING)
        return;
    const char *reason = sleeper->stat.state == 'S' ? java_wait(subject, thread) : NULL;
    reason = reason ? reason : sleeper_reason(subject, sleeper);
    /*
     * Where it slept from the look to the copy and has run since, this is another sleep than the
     * stack's. Where it had run before the copy, the counters tell nothing.
     */
    bool slept_on = thread->capture.result == CAPTURE_EXACT && sleeper->stat.state != 'R';
    struct proc_schedstat after;
    if (slept_on && thread_read_counters(sleeper, &after) &&
        after.arrivals != sleeper->counters.arrivals)
        return;
    thread->observation.wait = reason;
    /* It has been woken since the look, and has yet to get a CPU. */
    struct proc_stat stat;
    if (!reason && slept_on && thread_read_stat(sleeper, &stat) && stat.state == 'R')
        thread->observation.flags |= SAMPLE_QUEUED;
}

static void look_at_limits(struct subject_limits *limits, pid_t pid, uint64_t now)
{
    struct throttling *throttling = &limits->throttling;
    if (!throttling->limits.count && now >= limits->search_due) {
        throttling_deinit(throttling);
        throttling_add(throttling, pid);
        limits->search_due = now + LIMIT_SEARCH_INTERVAL;
        limits->last_look = 0;
    }
    if (now - limits->last_look < LIMIT_LOOK_INTERVAL)
        return;
    throttling_look(throttling);
    uint64_t earlier = limits->throttled_time;
    limits->throttled_time = limits->period = 0;
    VECTOR_EACH (limit, &throttling->limits) {
        limits->throttled_time += limit->last.throttled_time;
        limits->period = MAX(limits->period, limit->period);
    }
    uint64_t lifetime = CREDIT_LIFETIME * MAX(limits->period, LIMIT_LOOK_INTERVAL);
    if (now >= limits->credit_expires)
        limits->credit = 0;
    if (!limits->last_look) {
        limits->watched_since = now;
    } else if (limits->throttled_time > earlier) {
        /* Of what was earned over a long time, only the latest part tells of the present. */
        double recent = MIN(1, (double)lifetime / (double)(now - limits->last_look));
        int64_t earned = (int64_t)((double)(limits->throttled_time - earlier) * recent);
        limits->credit = MIN(limits->credit, (int64_t)lifetime) + earned;
        limits->credit_expires = now + lifetime;
    }
    limits->last_look = now;
}

static void explain_queued(struct subject *subject, const cpu_set_t *ours, uint64_t now,
                           uint64_t interval)
{
    static const char run_queue[] = "run queue";
    cpu_set_t charged;
    CPU_ZERO(&charged);
    VECTOR_EACH (due, &subject->due) {
        struct observation *seen = &(*due)->observation;
        if (seen->kind != OBSERVED_STACK || !(seen->flags & SAMPLE_QUEUED))
            continue;
        if (!subject->limits)
            subject->limits = heap_allocate(1, sizeof *subject->limits);
        struct subject_limits *limits = subject->limits;
        look_at_limits(limits, subject->process.pid, now);
        size_t cpu = (size_t)(*due)->capture.thread->stat.cpu;
        /* The present throttling is not in the credit yet, so it may be overdrawn by that. */
        bool has_credit = now < limits->credit_expires && limits->credit > -(int64_t)limits->period;
        if (!limits->throttled_time || CPU_ISSET(cpu, ours)) {
            seen->wait = run_queue;
        } else if (has_credit || CPU_ISSET(cpu, &charged)) {
            seen->wait = "throttled";
            limits->credit -= CPU_ISSET(cpu, &charged) ? 0 : (int64_t)MIN(interval, limits->period);
            CPU_SET(cpu, &charged);
        } else {
            /* Throttling that began with our first look shows only after a period. */
            seen->wait = now - limits->watched_since > limits->period ? run_queue : NULL;
        }
    }
}

void waits_explain_queued(struct family *family, uint64_t now, uint64_t interval)
{
    cpu_set_t ours;
    CPU_ZERO(&ours);
    VECTOR_EACH (subject, &family->subjects)
        VECTOR_EACH (due, &(*subject)->due)
            if ((*due)->capture.activity == ACTIVITY_RUNNING)
                CPU_SET((size_t)(*due)->capture.thread->stat.cpu, &ours);
    VECTOR_EACH (subject, &family->subjects)
        explain_queued(*subject, &ours, now, interval);
}
