#include "recorder/arming.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "capture/events/raw_sample.h"
#include "recorder/ticker.h"

#define AT_ONCE (20 * MICROSECOND)
#define RETRY_DELAY (100 * MILLISECOND)

enum {
    FIRST_STACK_GUESS = 32 << 10,
    /* Ticks can keep missing a thread, as when we get a CPU only while it sleeps. */
    UNSAMPLED_INTERVAL_LIMIT = 4,
    SHALLOW_DEPTH = RAW_DEPTH_LIMIT / 4,
};

struct armed_event {
    int descriptor, cpu;
    bool is_timer, once;
};

void arming_close_timers(struct armed_thread *armed, bool only_spent)
{
    size_t kept = 0;
    armed->subject->doze.is_on &= only_spent;
    VECTOR_EACH (event, &armed->events) {
        if (only_spent ? event->once : event->is_timer)
            close(event->descriptor);
        else
            armed->events.items[kept++] = *event;
    }
    armed->events.count = kept;
}

static void disarm(struct arming *arming, struct armed_thread *armed)
{
    VECTOR_EACH (event, &armed->events)
        close(event->descriptor);
    VECTOR_DEINIT(&armed->events);
    if (armed->post)
        event_engine_close_post(arming->engines->events, armed->post);
    armed->post = NULL;
    armed->has_others = armed->subject->doze.is_on = false;
}

void arming_release(struct arming *arming, struct subject_thread *thread)
{
    struct armed_thread *armed = thread->armed;
    if (!armed)
        return;
    disarm(arming, armed);
    arming->all.items[armed->index] = arming->all.items[--arming->all.count];
    arming->all.items[armed->index]->index = armed->index;
    thread->armed = NULL;
    free(armed);
}

void arming_deinit(struct arming *arming)
{
    while (arming->all.count)
        arming_release(arming, arming->all.items[0]->thread);
    VECTOR_DEINIT(&arming->all);
}

void arming_send_order(struct arming *arming, struct armed_thread *armed, bool forgets_code)
{
    struct event_engine *engine = arming->engines->events;
    arming->orders_sent++;
    if (forgets_code)
        armed->order.edition = ++arming->editions;
    if (armed->post)
        engine->methods->order(engine, armed->post, &armed->order);
}

/* The C libraries keep a thread's record above its stack, and the kernel a program's mark. */
static uint64_t guess_stack_top(const struct subject *subject, const struct subject_thread *thread)
{
    return thread->tid == subject->process.pid ? subject->process.mark_address : thread->ident;
}

static double random_part(struct arming *arming)
{
    return (double)ticker_random(&arming->random) / (double)UINT64_MAX;
}

static struct armed_thread *create_armed(struct arming *arming, struct subject *subject,
                                         struct subject_thread *thread)
{
    struct armed_thread *armed = thread->armed = heap_allocate(1, sizeof *armed);
    *armed = (struct armed_thread){subject, thread, .index = arming->all.count};
    armed->order =
        (struct raw_order){.stack_top = guess_stack_top(subject, thread),
                           .stack_guess = subject_native(subject) ? FIRST_STACK_GUESS : 0,
                           .wants_kernel = arming->engines->kernel};
    /* A period a little short, and the surplus dropped, keeps step with no rhythm in the job. */
    armed->worth = 0.995 - 0.015 * random_part(arming);
    thread->capture.running_credit = random_part(arming) - 0.5;
    VECTOR_PUSH(&arming->all, armed);
    return armed;
}

static bool has_same_states(const struct armed_thread *armed, const struct capture *capture)
{
    if (armed->order.state_count != capture->states.count)
        return false;
    for (size_t i = 0; i < capture->states.count; i++) {
        const struct python_thread_state *one = &armed->states[i];
        const struct python_thread_state *other = &capture->states.items[i];
        if (one->address != other->address || one->interpreter != other->interpreter ||
            one->ident != other->ident || one->lent != other->lent)
            return false;
    }
    return true;
}

static bool update_states(struct arming *arming, struct armed_thread *armed)
{
    const struct capture *capture = &armed->thread->capture;
    if (has_same_states(armed, capture))
        return true;
    if (!raw_order_python(&armed->order, &armed->subject->runtime, capture->states.items,
                          capture->states.count)) {
        arming->obstacle = "they are in too many subinterpreters";
        disarm(arming, armed);
        return false;
    }
    for (size_t i = 0; i < capture->states.count; i++)
        armed->states[i] = capture->states.items[i];
    arming_send_order(arming, armed, false);
    return true;
}

static void make_room(struct arming *arming, uint64_t now)
{
    if (now < arming->sweep_due)
        return;
    arming->sweep_due = now + RETRY_DELAY / 2;
    VECTOR_EACH (armed, &arming->all) {
        const struct thread *thread = (*armed)->thread->capture.thread;
        if (thread && !thread->watched)
            disarm(arming, *armed);
    }
}

static bool fail(struct arming *arming, struct armed_thread *armed, enum perf_failure failure,
                 uint64_t now)
{
    static const char *const obstacles[] = {
        [PERF_REFUSED] = "perf events on them were refused; `sidelight doctor` tells why",
        [PERF_UNSUPPORTED] = "we may not run on their CPUs, or those lack the event",
        [PERF_NO_ROOM] = "we ran out of descriptors or locked memory; raise `ulimit -n` and "
                         "`ulimit -l`"};
    armed->retry_time = now + RETRY_DELAY;
    /* One that is ending is refused too. */
    struct proc_stat stat;
    const struct event_engine *engine = arming->engines->events;
    bool is_full = engine->posts.count == engine->post_limit && !engine->vacant.count;
    if (failure != PERF_GONE && thread_read_stat(armed->thread->capture.thread, &stat) &&
        !strchr("ZX", stat.state))
        arming->obstacle = !armed->post && is_full
                               ? "there are more of them at once than it can take"
                               : obstacles[failure];
    if (failure == PERF_NO_ROOM)
        make_room(arming, now);
    return false;
}

static bool arm(struct arming *arming, struct armed_thread *armed, const struct trigger *trigger,
                enum perf_failure *failure)
{
    struct event_engine *engine = arming->engines->events;
    if (!armed->post) {
        armed->post = event_engine_open_post(engine, armed->thread->tid,
                                             &armed->subject->process.memory, armed, failure);
        arming_send_order(arming, armed, true);
    }
    int descriptor = armed->post ? engine->methods->arm(engine, armed->post, trigger, failure) : -1;
    if (descriptor < 0)
        return false;
    VECTOR_PUSH(&armed->events, (struct armed_event){descriptor, trigger->cpu,
                                                     trigger->event == EVENT_TIME, trigger->once});
    /* If we have been held up since the look, the id may be a stranger's by now. */
    if (thread_read_stat(armed->thread->capture.thread, &(struct proc_stat){0}))
        return true;
    disarm(arming, armed);
    *failure = PERF_GONE;
    return false;
}

/* A thread may be moved to any CPU later. Those that are not there are passed over. */
static bool arm_everywhere(struct arming *arming, struct armed_thread *armed,
                           struct trigger trigger, enum perf_failure *failure)
{
    if (!arming->engines->events->per_cpu)
        return arm(arming, armed, &trigger, failure);
    cpu_set_t allowed;
    *failure = PERF_GONE;
    if (sched_getaffinity(armed->thread->tid, sizeof allowed, &allowed) != 0)
        return false;
    cpu_set_t ours;
    if (sched_getaffinity(getpid(), sizeof ours, &ours) == 0)
        CPU_OR(&allowed, &allowed, &ours);
    bool any = false;
    for (trigger.cpu = 0; trigger.cpu < CPU_SETSIZE; trigger.cpu++) {
        if (!CPU_ISSET(trigger.cpu, &allowed))
            continue;
        if (arm(arming, armed, &trigger, failure))
            any = true;
        else if (*failure != PERF_UNSUPPORTED ||
                 (trigger.once && trigger.cpu == armed->thread->capture.thread->stat.cpu))
            return false;
    }
    return any;
}

static void arm_others(struct arming *arming, struct armed_thread *armed, uint64_t now)
{
    const struct engines *engines = arming->engines;
    for (size_t i = 0; i < engines->others.count; i++) {
        struct trigger trigger = {perf_attributes(&engines->others.items[i]), -1, (uint8_t)i};
        trigger.attributes.freq = !engines->period;
        trigger.attributes.sample_period =
            engines->period ? engines->period : (uint64_t)MAX(engines->rate, 1);
        enum perf_failure failure;
        if (!arm_everywhere(arming, armed, trigger, &failure)) {
            disarm(arming, armed);
            fail(arming, armed, failure, now);
            return;
        }
    }
    armed->has_others = true;
}

static int cpu_for_timer(const struct arming *arming, const struct armed_thread *armed)
{
    return arming->engines->events->per_cpu ? MAX(armed->thread->capture.thread->stat.cpu, 0) : -1;
}

static bool has_timer(const struct arming *arming, const struct armed_thread *armed)
{
    VECTOR_EACH (event, &armed->events)
        if (event->is_timer && !event->once && event->cpu == cpu_for_timer(arming, armed))
            return true;
    return false;
}

bool arming_has_timer(const struct arming *arming, const struct subject_thread *thread)
{
    return thread->armed && has_timer(arming, thread->armed);
}

bool arming_tend(struct arming *arming, struct subject *subject, struct subject_thread *thread,
                 uint64_t now)
{
    const struct engines *engines = arming->engines;
    const struct capture *capture = &thread->capture;
    bool is_active = capture->thread->stat.state == 'R' || capture->thread->new_runtime;
    if (!thread->armed && !is_active && !engines->others.count)
        return true;
    struct armed_thread *armed =
        thread->armed ? thread->armed : create_armed(arming, subject, thread);
    if (!update_states(arming, armed))
        return false;
    if (engines->others.count && !armed->has_others && now >= armed->retry_time)
        arm_others(arming, armed, now);

    armed->is_too_deep &= !capture->stack.count || capture->stack.count > SHALLOW_DEPTH;
    if (armed->is_too_deep || (!engines->events->sees_python && !subject_native(subject)))
        return false;
    if (engines->events->per_cpu && engines->events->sees_python && capture->states.count &&
        capture->thread->stat.realtime) {
        arming->obstacle = "they have real-time priority";
        arming_close_timers(armed, false);
        return false;
    }
    return has_timer(arming, armed) || now >= armed->retry_time;
}

static struct trigger timer(const struct arming *arming, int cpu, uint64_t period, bool once)
{
    const struct perf_event clock = {"", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK,
                                     arming->engines->events->sees_kernel ? SCOPE_ALL : SCOPE_USER};
    struct trigger trigger = {perf_attributes(&clock), cpu, EVENT_TIME, once};
    trigger.attributes.sample_period = period;
    return trigger;
}

bool arming_keep_timer(struct arming *arming, struct subject_thread *thread, bool is_running,
                       uint64_t now)
{
    struct armed_thread *armed = thread->armed;
    if (!armed || has_timer(arming, armed))
        return armed || !is_running;
    armed->unsampled_runtime += thread->capture.thread->new_runtime;
    bool may_run = is_running || thread->capture.activity == ACTIVITY_QUEUED;
    /* Half of the posts are kept for threads that need one. */
    const struct event_engine *engine = arming->engines->events;
    bool lets_doze = !engine->per_cpu && armed->unsampled_runtime &&
                     doze_is_settled(&armed->subject->doze, now) &&
                     engine->posts.count - engine->vacant.count < engine->post_limit / 2;
    if (!may_run && !lets_doze &&
        armed->unsampled_runtime <= UNSAMPLED_INTERVAL_LIMIT * arming->interval)
        return true;

    armed->unsampled_runtime = 0;
    arming->last_armed = now;
    enum perf_failure failure;
    if (!arming->interval)
        return arm_everywhere(arming, armed, timer(arming, -1, AT_ONCE, true), &failure) ||
               fail(arming, armed, failure, now);
    int cpu = cpu_for_timer(arming, armed);
    struct trigger steady =
        timer(arming, cpu, (uint64_t)((double)arming->interval * armed->worth), false);
    /* One that is not running yet gets its first sample at random within a period, and the next by
     * half. */
    double delay = is_running ? 0 : random_part(arming) * (double)arming->interval;
    armed->credit = is_running ? 0.5 : random_part(arming) - 0.5;
    struct trigger first = timer(arming, cpu, AT_ONCE + (uint64_t)delay, true);
    if (!arm(arming, armed, &steady, &failure))
        return fail(arming, armed, failure, now);
    return arm(arming, armed, &first, &failure) || !is_running;
}
