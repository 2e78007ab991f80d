#include "recorder/sampler.h"

#include <math.h>

#include "base/clock.h"
#include "recorder/java.h"
#include "recorder/sampler_pace.h"
#include "recorder/waits.h"

#define SHORTEST_PATIENCE (2 * MILLISECOND)
#define LONGEST_PATIENCE (20 * MILLISECOND)
#define SINGLE_STOP_PATIENCE (200 * MILLISECOND)
#define SINGLE_SAMPLE_POLL (200 * MICROSECOND)

/* From a look to the copy, at the least. */
#define WAKE_TIME (20 * MICROSECOND)

/* In more time than this, code could be replaced and the like of it be made again. */
#define CONFIRMATION_TIME (60 * MICROSECOND)

/* After this long since the look, as when we have been stopped, the pid may be another's. */
#define LOOK_LIFETIME MILLISECOND

#define AUDIT_LENGTH 400 /* Expected samples. */
#define LONGEST_GAP 3    /* Intervals. Ticks come at random in theirs, so up to two apart. */
#define DISTRUST_TIME (30 * SECOND)

void sampler_init(struct sampler *sampler, const struct engines *engines, struct tables *tables,
                  bool wants_waiting, uint64_t interval)
{
    *sampler =
        (struct sampler){.wants_waiting = wants_waiting, .engines = engines, .interval = interval};
    event_sampler_init(&sampler->events, engines, tables, interval);
    read_engine_init(&sampler->read);
    if (engines->at_ticks == ENGINE_PTRACE)
        sampler->ptrace = ptrace_engine_create();
    else if (engines->at_ticks != ENGINE_READ)
        sampler->preempt = preempt_engine_create();
}

void sampler_take_events(struct sampler *sampler, struct tables *tables)
{
    if (!sampler->engines->events)
        return;
    event_sampler_init(&sampler->events, sampler->engines, tables, sampler->interval);
    preempt_engine_rest(sampler->preempt);
}

void sampler_deinit(struct sampler *sampler)
{
    preempt_engine_destroy(sampler->preempt);
    ptrace_engine_destroy(sampler->ptrace);
    read_engine_deinit(&sampler->read);
    event_sampler_deinit(&sampler->events);
    buffer_deinit(&sampler->copy.stack);
    buffer_deinit(&sampler->kernel_stack);
    VECTOR_DEINIT(&sampler->active);
    sampler->preempt = NULL;
    sampler->ptrace = NULL;
}

/*
 * Some threads that could run at the look will be asleep at the copy. Where bursts are short enough
 * for that to matter, make up for it with those that were asleep and may have woken.
 */
static bool may_wake(const struct sampler *sampler, const struct thread *thread, uint64_t delay)
{
    const double bursts_per_delay = 1.0 / 30;
    const double least_duty = 0.02;
    return thread->new_arrivals &&
           (double)thread->new_runtime >= least_duty * (double)sampler->interval &&
           thread->recent_arrivals * (double)delay > thread->recent_runtime * bursts_per_delay;
}

static void choose_active(struct sampler *sampler, const struct family *family, uint64_t now)
{
    uint64_t delay = clock_now() - now + WAKE_TIME;
    VECTOR_EACH (subject, &family->subjects) {
        /* Displacing a JVM's thread would give nothing: its frames are in its registers. */
        if ((*subject)->state == SUBJECT_JAVA)
            continue;
        VECTOR_EACH (due, &(*subject)->due) {
            struct capture *capture = &(*due)->capture;
            if (capture->result != CAPTURE_PENDING ||
                (capture->thread->stat.state != 'R' &&
                 (capture->is_judged || !may_wake(sampler, capture->thread, delay))))
                continue;
            const char *obstacle = now < (*due)->audit.distrusted_until
                                       ? "the scheduler did not let us onto their CPUs in time"
                                       : preempt_engine_obstacle(sampler->preempt, capture);
            capture->is_strict = !obstacle;
            if (obstacle && *obstacle)
                sampler->fallback_reason = obstacle;
            else if (!obstacle)
                VECTOR_PUSH(&sampler->active, capture);
        }
    }
}

/*
 * A copier that gets its CPU only when the thread sleeps would never see that thread run. Nor would
 * any engine, if that is when we get ours: in a cgroup of little weight, on a full machine.
 */
static void audit(struct sampler *sampler, struct subject_thread *thread, uint64_t now,
                  bool on_time)
{
    const double deviations = 4;
    const double tolerance = 0.1;
    struct preempt_audit *audit = &thread->audit;
    const struct thread *counted = thread->capture.thread;
    /* At high rates, one look serves several ticks. */
    bool is_new_look = counted->counters.runtime != audit->runtime;
    audit->runtime = counted->counters.runtime;
    if (!on_time)
        return;
    if (is_new_look)
        audit->expected += (double)counted->new_runtime / (double)sampler->interval;
    audit->seen += thread->capture.activity == ACTIVITY_RUNNING;
    /* Run time shows in steps of the scheduler's tick, which at high rates is many samples. */
    double step = (double)(10 * MILLISECOND) / (double)sampler->interval;
    double allowance = deviations * sqrt(audit->expected) + tolerance * audit->expected + step;
    if (audit->expected - audit->seen > allowance) {
        sampler->missed += (uint64_t)(audit->expected - audit->seen);
        sampler->starved |= !sampler->preempt || now < audit->distrusted_until;
        audit->distrusted_until = now + DISTRUST_TIME;
    } else if (audit->expected <= AUDIT_LENGTH + step) {
        return;
    }
    audit->expected = audit->seen = 0;
}

/* Doubted code is named if it stays in place around a second walk that finds the same callers. */
static size_t confirm(struct sampler *sampler, const struct subject *subject,
                      struct capture *capture)
{
    uint64_t began = clock_now();
    if (!python_codes_doubted_remain(subject->codes))
        return 0;
    size_t depth = read_engine_confirm(&sampler->read, capture);
    bool remains = python_codes_doubted_remain(subject->codes);
    bool asleep = capture->activity == ACTIVITY_WAITING;
    return remains && (asleep || clock_now() - began < CONFIRMATION_TIME) ? depth : 0;
}

static stack_id join_native(struct sampler *sampler, struct subject *subject,
                            struct capture *capture, struct python_naming_request *request)
{
    struct join join =
        subject_unwind(subject, &sampler->copy, sampler->engines->native == NATIVE_ALL);
    if (sampler->copy.is_taken)
        capture->stack_top = native_stack_top(&join.native);
    stack_id node = join_stacks(&join, request, &capture->stack);
    return sampler->copy.is_taken ? kernel_frames_add_listed(request->tables, node,
                                                             buffer_string(&sampler->kernel_stack))
                                  : node;
}

static stack_id name_java(struct sampler *sampler, struct subject *subject,
                          struct subject_thread *thread)
{
    struct java_sample sample = {
        &sampler->copy, sampler->last_look, thread->capture.thread->stat.state != 'R',
        sampler->engines->native == NATIVE_ALL, thread->capture.activity == ACTIVITY_QUEUED};
    stack_id node = java_name_stack(subject, thread, &sample);
    if (!sampler->copy.is_taken)
        return node;
    thread->capture.stack_top = sample.stack_top;
    return kernel_frames_add_listed(subject->setting->tables, node,
                                    buffer_string(&sampler->kernel_stack));
}

static struct observation name(struct sampler *sampler, struct subject *subject,
                               struct subject_thread *thread)
{
    struct capture *capture = &thread->capture;
    bool wanted = capture->activity == ACTIVITY_RUNNING || sampler->wants_waiting;
    if (!wanted || capture->result == CAPTURE_UNWANTED || capture->result == CAPTURE_STALE)
        return (struct observation){OBSERVED_NOTHING};
    if (capture->result == CAPTURE_TORN)
        return (struct observation){OBSERVED_TORN};

    struct python_stack *stack = &capture->stack;
    stack->running_since = capture->activity == ACTIVITY_WAITING ? 0 : sampler->last_look;
    struct python_naming_request request = {subject->codes, subject->setting->tables,
                                            .memo = subject_native(subject) ? NULL : &thread->memo};
    bool doubted = request.memo ? python_memo_refresh(request.memo, subject->codes, stack)
                                : stack->count && python_codes_refresh(subject->codes, stack);
    request.confirmed = doubted ? confirm(sampler, subject, capture) : stack->count;
    stack_id named = subject->state == SUBJECT_JAVA ? name_java(sampler, subject, thread)
                     : sampler->engines->native ? join_native(sampler, subject, capture, &request)
                                                : python_name_stack(&request, stack);
    /* Where the thread may have run, a frame that makes no sense is a sign of tearing. */
    if (request.unnamed && capture->result != CAPTURE_EXACT)
        return (struct observation){OBSERVED_TORN};

    uint32_t flags = stack->holds_gil ? SAMPLE_GIL : 0;
    if (capture->activity != ACTIVITY_WAITING)
        flags |= capture->activity == ACTIVITY_RUNNING ? SAMPLE_RUNNING : SAMPLE_QUEUED;
    return (struct observation){named ? OBSERVED_STACK : OBSERVED_NOTHING, named, flags};
}

/* Or a thread that has fallen asleep since the look would seem to spend CPU time on its sleep. */
static void look_again(const struct sampler *sampler, struct thread *thread, uint64_t looked)
{
    struct proc_stat stat;
    if (sampler->interval && thread->new_arrivals &&
        may_wake(sampler, thread, clock_now() - looked) && thread_read_stat(thread, &stat))
        thread->stat = stat;
}

static uint64_t patience(const struct sampler *sampler)
{
    uint64_t half = sampler->interval ? sampler->interval / 2 : LONGEST_PATIENCE;
    return MIN(MAX(half, SHORTEST_PATIENCE), LONGEST_PATIENCE);
}

/* For what `preempt` has left. */
static void capture_from_here(struct sampler *sampler, struct capture *capture, uint64_t now)
{
    if (!capture->is_judged) {
        look_again(sampler, capture->thread, now);
        if (!capture_judge(capture))
            return;
    }
    if (sampler->engines->stops_jvms && !sampler->ptrace)
        sampler->ptrace = ptrace_engine_create();
    if (sampler->ptrace && (capture->native || !sampler->preempt)) {
        /* On a crowded machine it needs a turn on a CPU to stop, and it will stop in any case. */
        uint64_t wait = sampler->interval ? LONGEST_PATIENCE : SINGLE_STOP_PATIENCE;
        const char *obstacle = ptrace_engine_capture(sampler->ptrace, capture, wait);
        sampler->fallback_reason = obstacle ? obstacle : sampler->fallback_reason;
        if (capture->result != CAPTURE_PENDING)
            return;
    }
    read_engine_capture(&sampler->read, capture);
    if (capture->result == CAPTURE_CHECKED && clock_now() - now > LOOK_LIFETIME &&
        !thread_read_stat(capture->thread, &(struct proc_stat){0}))
        capture->result = CAPTURE_STALE;
    /* It has held its code since the look, so a check made for another sleeper serves it too. */
    if (capture->result == CAPTURE_EXACT && !capture->stack.code_generation)
        capture->stack.code_generation = now;
}

static void observe(struct sampler *sampler, struct subject *subject, struct subject_thread *thread,
                    uint64_t now)
{
    struct capture *capture = &thread->capture;
    if (capture->result == CAPTURE_AT_EVENT)
        return;
    sampler->copy.is_taken = false;
    buffer_truncate(&sampler->kernel_stack, 0);
    if (capture->result == CAPTURE_PENDING)
        capture_from_here(sampler, capture, now);
    else if (capture->is_judged && capture->result != CAPTURE_UNWANTED &&
             capture->activity == ACTIVITY_RUNNING)
        capture->activity = ACTIVITY_QUEUED;
    thread->observation = name(sampler, subject, thread);
    waits_explain_sleeper(subject, thread);
    if (subject_native(subject) && native_context_gave_stopgap(subject_native(subject)))
        subject_retry(subject, thread, false);

    /* What a thread that did not sleep throughout was seen doing does not hold for the next tick.
     */
    bool woke = capture->thread->stat.state != 'R' && capture->activity != ACTIVITY_WAITING;
    if (thread->observation.kind == OBSERVED_TORN || capture->result == CAPTURE_STALE || woke)
        subject_retry(subject, thread, capture->result == CAPTURE_STALE);
}

/* Its timer samples it while it is on a CPU, which leaves us its waiting. */
static void leave_to_timer(struct sampler *sampler, struct subject *subject,
                           struct subject_thread *thread, uint64_t now)
{
    struct arming *arming = &sampler->events.arming;
    struct capture *capture = &thread->capture;
    bool may_have_timer = arming_tend(arming, subject, thread, now);
    if (!sampler->engines->samples_time) {
        capture->is_judged = true;
        capture->result = CAPTURE_UNWANTED;
    }
    if (!sampler->engines->samples_time || !may_have_timer)
        return;
    look_again(sampler, capture->thread, now);
    capture_judge(capture);
    bool is_running = sampler->interval ? capture->activity == ACTIVITY_RUNNING
                                        : capture->activity != ACTIVITY_WAITING;
    capture->is_judged = arming_keep_timer(arming, thread, is_running, now);
    if (capture->is_judged && capture->thread->stat.state == 'R')
        sampler->last_busy = now;
    if (capture->is_judged && is_running && sampler->interval)
        capture->result = CAPTURE_UNWANTED;
}

static void take_single_sample(void *context, struct subject *subject,
                               struct subject_thread *thread, const struct event_observation *seen)
{
    (void)subject;
    struct python_stack *sampled = &((struct sampler *)context)->events.sample.python;
    struct python_stack spare = thread->capture.stack;
    /* Where the Python frames have got away, the next round tries again. */
    bool is_whole =
        !seen->lacks_python || !((struct sampler *)context)->engines->events->sees_python;
    thread->observation = is_whole ? seen->observation : (struct observation){OBSERVED_TORN};
    thread->capture.stack = *sampled;
    thread->capture.result = CAPTURE_AT_EVENT;
    thread->capture.activity = ACTIVITY_RUNNING;
    *sampled = spare;
}

/* A thread that has gone to sleep meanwhile is read like any other sleeper. */
static void await_single_samples(struct sampler *sampler, uint64_t now)
{
    struct arming *arming = &sampler->events.arming;
    for (bool waits = arming->all.count; waits && clock_now() < now + SINGLE_STOP_PATIENCE;) {
        clock_sleep_until(clock_now() + SINGLE_SAMPLE_POLL);
        event_sampler_drain(&sampler->events, take_single_sample, sampler);
        waits = false;
        VECTOR_EACH (armed, &arming->all) {
            struct capture *capture = &(*armed)->thread->capture;
            waits |= (*armed)->events.count && capture->result == CAPTURE_PENDING &&
                     thread_read_stat(capture->thread, &capture->thread->stat) &&
                     capture->thread->stat.state == 'R';
        }
    }
    VECTOR_EACH (armed, &arming->all)
        (*armed)->thread->capture.is_judged = false;
    arming_deinit(arming);
}

static void prepare(struct sampler *sampler, struct subject *subject, uint64_t now)
{
    const struct engines *engines = sampler->engines;
    VECTOR_EACH (departed, &subject->departed)
        arming_release(&sampler->events.arming, *departed);
    VECTOR_EACH (due, &subject->due) {
        struct capture *capture = &(*due)->capture;
        capture->result = CAPTURE_PENDING;
        capture->is_strict = capture->is_judged = false;
        capture->wants_waiting = sampler->wants_waiting;
        capture->native = subject_native(subject) ? &sampler->copy : NULL;
        const struct thread *counted = capture->thread;
        if (subject->doze.has_slept && !doze_has_polled(&subject->doze, counted) &&
            !arming_has_timer(&sampler->events.arming, *due))
            sampler->slept_through +=
                counted->is_new ? counted->counters.runtime : counted->new_runtime;
        capture->kernel_stack = engines->sleepers_kernel ? &sampler->kernel_stack : NULL;
        if (engines->events)
            leave_to_timer(sampler, subject, *due, now);
    }
}

void sampler_observe(struct sampler *sampler, struct family *family, uint64_t now, bool on_time)
{
    VECTOR_EACH (subject, &family->subjects)
        prepare(sampler, *subject, now);
    if (sampler->engines->events && !sampler->interval)
        await_single_samples(sampler, now);
    if (sampler->preempt) {
        sampler->active.count = 0;
        choose_active(sampler, family, now);
        preempt_engine_capture(sampler->preempt, sampler->active.items, sampler->active.count,
                               patience(sampler));
    }
    /* A stop in the middle of a tick shows as skipped ones only at the next. */
    on_time &= clock_now() - sampler->last_look < LONGEST_GAP * sampler->interval;
    sampler->last_look = now;
    VECTOR_EACH (subject, &family->subjects) {
        VECTOR_EACH (due, &(*subject)->due) {
            observe(sampler, *subject, *due, now);
            if (!sampler->interval || (*due)->capture.is_judged || sampler->engines->start)
                continue;
            audit(sampler, *due, now, on_time);
            sampler->last_needed = now;
        }
    }
    waits_explain_queued(family, now, sampler->interval);
    sampler_pace(sampler, family, now);
}
