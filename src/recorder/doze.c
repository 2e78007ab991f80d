#include "recorder/doze.h"

#include "base/clock.h"

#define SETTLING_TIME SECOND

/* That grows by this factor whenever something new has come unseen. */
#define WARINESS_FACTOR 8
#define MOST_WARINESS (600 * SECOND)

/* The clock is read after this part of the time for which nothing has changed. */
#define PEEK_DIVISOR 8
#define LONGEST_PEEK_DELAY (400 * MILLISECOND)

/* It gets a look when it has used this part of a sample's time, or any for this long. */
#define WAKING_DIVISOR 2
#define LONGEST_DOZE (10 * SECOND)

static uint64_t next_peek(const struct doze *doze, uint64_t now)
{
    return now + MIN((now - doze->settled_since) / PEEK_DIVISOR, LONGEST_PEEK_DELAY);
}

/* One that slept can be on a CPU only if it has arrived on one since. */
static bool any_can_run(const struct threads *threads)
{
    VECTOR_EACH (item, &threads->watched) {
        struct thread *thread = *item;
        struct proc_schedstat counters;
        struct proc_stat stat;
        if (!thread_read_counters(thread, &counters) ||
            (counters.arrivals != thread->polled_arrivals &&
             (!thread_read_stat(thread, &stat) || stat.state == 'R')))
            return true;
        thread->polled_arrivals = counters.arrivals;
    }
    return false;
}

bool doze_has_polled(const struct doze *doze, const struct thread *thread)
{
    return doze->polls && thread->dozed_at == doze->began;
}

bool doze_continues(struct doze *doze, const struct threads *threads, uint64_t now)
{
    doze->has_slept |= doze->is_on;
    doze->is_on = doze->is_on && !(doze->polls && any_can_run(threads));
    if (!doze->is_on || now < doze->peek_due)
        return doze->is_on;
    uint64_t time = 0;
    /* A look lets go of the threads that have not run for long. */
    bool is_free = !doze->polls || !threads->watched.count;
    /* The clock goes by the pid, so one that goes back is another process's. */
    doze->is_on = process_cpu_time(threads->process, &time) && time >= doze->cpu_time &&
                  time < doze->waking_time &&
                  ((is_free && time == threads->cpu_time) || now < doze->look_due);
    doze->has_run |= time != doze->cpu_time;
    doze->cpu_time = time;
    doze->peek_due = next_peek(doze, now);
    return doze->is_on;
}

bool doze_is_settled(const struct doze *doze, uint64_t now)
{
    return doze->settled_since && now - doze->settled_since >= SETTLING_TIME + doze->wariness;
}

void doze_consider(struct doze *doze, const struct threads *threads, uint64_t changes,
                   bool is_covered, uint64_t interval, uint64_t now)
{
    if (changes != doze->changes || !doze->settled_since)
        doze->settled_since = now;
    if (changes != doze->changes && doze->has_slept)
        doze->wariness = MIN(MAX(doze->wariness, SETTLING_TIME) * WARINESS_FACTOR, MOST_WARINESS);
    doze->changes = changes;
    doze->has_slept = false;
    doze->is_on = is_covered && doze_is_settled(doze, now);
    doze->cpu_time = threads->cpu_time;
    doze->waking_time = threads->cpu_time + interval / WAKING_DIVISOR;
    doze->peek_due = next_peek(doze, now);
    doze->look_due = now + LONGEST_DOZE;
    doze->began = now;
    VECTOR_EACH (thread, &threads->watched) {
        (*thread)->dozed_at = now;
        (*thread)->polled_arrivals = (*thread)->counters.arrivals;
    }
}
