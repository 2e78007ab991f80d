#include "recorder/sampler_pace.h"

#include "base/clock.h"
#include "capture/scheduling.h"

/* New threads come in company, so ticks stay prompt for this long after one. */
#define REST_DELAY SECOND

/* Between ticks that only collect what the timers have sampled. */
#define RESTING_INTERVAL (10 * MILLISECOND)

/*
 * Waking up is most of what a tick costs us. While a job only keeps the same threads busy, ticks
 * come after this part of the time that it has done so, which bounds the share that we can miss.
 */
#define STEADY_DIVISOR 64
#define LONGEST_REST (60 * MILLISECOND)

/* Where waiting is sampled too, a tick then stands for several. */
#define LONGEST_REPEAT (30 * MILLISECOND)
#define REPEAT_DIVISOR 32

/* On a CPU, between two ticks: we and the kernel's workers cause a few. */
#define MOST_ARRIVALS 8

#define ASIDE_INTERVAL (250 * MILLISECOND)

/* Whether the threads that have moved have had a CPU throughout, which leaves ticks nothing new. */
static bool only_runs(const struct family *family)
{
    const double least_share = 0.9;
    VECTOR_EACH (subject, &family->subjects) {
        VECTOR_EACH (due, &(*subject)->due) {
            const struct thread *thread = (*due)->capture.thread;
            if (thread->stat.state != 'R' || thread->cpu_share < least_share ||
                thread->new_arrivals > MOST_ARRIVALS)
                return false;
        }
    }
    return true;
}

static bool is_steady(struct sampler *sampler, const struct family *family, uint64_t now)
{
    uint64_t changes = sampler->events.arming.orders_sent;
    VECTOR_EACH (subject, &family->subjects)
        changes += (*subject)->threads.changes + 1;
    bool has_changed = changes != sampler->changes;
    sampler->changes = changes;
    return sampler->last_busy == now && sampler->last_needed != now && !has_changed &&
           (sampler->wants_waiting ? only_runs(family) : !family->follows_children) &&
           sampler->engines->events->can_wait;
}

static void let_doze(struct sampler *sampler, struct family *family, uint64_t now)
{
    const struct engines *engines = sampler->engines;
    if (!engines->is_continuous || sampler->wants_waiting)
        return;
    VECTOR_EACH (item, &family->subjects) {
        struct subject *subject = *item;
        if (subject->doze.is_on)
            continue;
        bool is_covered = subject->state != SUBJECT_STARTING && subject->state != SUBJECT_ENDED;
        /* Under `perf`, a thread needs another timer on each CPU that it comes to. */
        subject->doze.polls = !engines->events || engines->events->per_cpu;
        VECTOR_EACH (due, &subject->due)
            is_covered &= (*due)->observation.kind == OBSERVED_NOTHING &&
                          (subject->doze.polls ? (*due)->capture.thread->stat.state != 'R'
                                               : arming_has_timer(&sampler->events.arming, *due));
        uint64_t vanished = subject->threads.vanished_time;
        subject->threads.vanished_time = 0;
        sampler->slept_through +=
            subject->doze.has_slept && subject_is_ready(subject) ? vanished : 0;
        subject->surprises += vanished > 0;
        uint64_t changes = subject->threads.changes + subject->descriptions + subject->surprises;
        doze_consider(&subject->doze, &subject->threads, changes, is_covered, sampler->interval,
                      now);
    }
    sampler->missed += sampler->slept_through / sampler->interval;
    sampler->slept_through %= sampler->interval;
}

/* The scheduler often wakes us where we last ran, and then each tick is taken from the job. */
static void step_aside(struct sampler *sampler, const struct family *family, uint64_t now)
{
    cpu_set_t busy;
    CPU_ZERO(&busy);
    VECTOR_EACH (subject, &family->subjects) {
        VECTOR_EACH (due, &(*subject)->due) {
            const struct proc_stat *stat = &(*due)->capture.thread->stat;
            if (stat->state == 'R' && stat->cpu >= 0)
                CPU_SET(stat->cpu, &busy);
        }
    }
    if (now < sampler->aside_due || !CPU_ISSET(sched_getcpu(), &busy))
        return;
    sampler->aside_due = now + ASIDE_INTERVAL;
    scheduling_avoid(&busy);
}

void sampler_pace(struct sampler *sampler, struct family *family, uint64_t now)
{
    let_doze(sampler, family, now);
    if (sampler->last_busy == now && sampler->last_needed != now && sampler->interval)
        step_aside(sampler, family, now);
    if (!is_steady(sampler, family, now))
        sampler->steady_since = now;
}

uint64_t sampler_rest(const struct sampler *sampler, uint64_t now)
{
    if (!sampler->engines->events || sampler->wants_waiting || !sampler->steady_since)
        return 0;
    uint64_t earned = MIN((now - sampler->steady_since) / STEADY_DIVISOR, LONGEST_REST);
    bool is_calm = now - MAX(sampler->last_needed, sampler->events.arming.last_armed) > REST_DELAY;
    return MAX(earned, is_calm ? RESTING_INTERVAL : 0);
}

uint64_t sampler_repeats(const struct sampler *sampler, uint64_t now)
{
    if (!sampler->engines->events || !sampler->wants_waiting || !sampler->steady_since)
        return 0;
    uint64_t earned = MIN((now - sampler->steady_since) / REPEAT_DIVISOR, LONGEST_REPEAT);
    return MAX(earned / sampler->interval, 1) - 1;
}
