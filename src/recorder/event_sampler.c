#include "recorder/event_sampler.h"

#include "base/clock.h"
#include "recorder/java.h"

#define RESPITE (200 * MILLISECOND)

enum {
    FAILURE_LIMIT = 8
};

void event_sampler_init(struct event_sampler *sampler, const struct engines *engines,
                        struct tables *tables, uint64_t interval)
{
    *sampler = (struct event_sampler){{engines, interval, .random = clock_now()}};
    if (engines->kernel && engines->events)
        sampler->kernel = kernel_frames_create(
            tables, engines->events->methods->name_kernel_address, engines->events);
}

void event_sampler_deinit(struct event_sampler *sampler)
{
    arming_deinit(&sampler->arming);
    raw_sample_deinit(&sampler->sample);
    kernel_frames_destroy(sampler->kernel);
    sampler->kernel = NULL;
}

/* Leaves the sample with no Python frames if they cannot be had, and gives the reason. */
static bool take_python(struct event_sampler *sampler, struct armed_thread *armed,
                        const struct raw_copy *copy, enum loss_reason *reason)
{
    struct subject *subject = armed->subject;
    struct raw_sample *sample = &sampler->sample;
    *reason = LOST_UNJOINED;
    if (!armed->order.state_count)
        return true;
    if (copy->head.flags & RAW_NO_PYTHON)
        return false;
    enum python_walk_result walked =
        raw_sample_walk(sample, &subject->runtime, armed->states, armed->order.state_count,
                        copy->head.flags & RAW_TOO_DEEP);
    if (walked == PYTHON_WALKED &&
        raw_sample_teach(sample, &subject->runtime.layout, subject->copied_codes))
        return true;
    /* Texts may have gone with this copy, or with one that was lost before it. */
    arming_send_order(&sampler->arming, armed, true);
    if (walked == PYTHON_WALK_STALE)
        subject_retry(subject, armed->thread, true);
    *reason = walked == PYTHON_WALK_STALE ? LOSS_REASONS : LOST_TORN;
    sample->python.count = 0;
    sample->python.cut = false;
    return false;
}

static void learn_stack_size(struct event_sampler *sampler, struct armed_thread *armed,
                             uint64_t top)
{
    struct raw_order *order = &armed->order;
    if (top && top != order->stack_top)
        order->stack_top = top;
    else if (!top && order->stack_guess < RAW_STACK_LIMIT &&
             sampler->sample.native.stack.length >= order->stack_guess)
        order->stack_guess *= 2;
    else
        return;
    arming_send_order(&sampler->arming, armed, false);
}

static stack_id add_kernel(struct event_sampler *sampler, stack_id node)
{
    const struct raw_sample *sample = &sampler->sample;
    return sampler->kernel ? kernel_frames_add(sampler->kernel, node, sample->kernel.items,
                                               sample->kernel.count)
                           : node;
}

static stack_id name_java(struct event_sampler *sampler, struct armed_thread *armed, uint64_t time)
{
    struct java_sample sample = {&sampler->sample.native, time,
                                 .shows_plumbing = sampler->arming.engines->native == NATIVE_ALL};
    sampler->sample.native.is_taken &= time >= armed->subject->space.changed_at;
    stack_id node = java_name_stack(armed->subject, armed->thread, &sample);
    learn_stack_size(sampler, armed, sample.stack_top);
    return add_kernel(sampler, node);
}

static stack_id name(struct event_sampler *sampler, struct armed_thread *armed, bool has_python,
                     uint64_t time)
{
    struct subject *subject = armed->subject;
    struct raw_sample *sample = &sampler->sample;
    struct tables *tables = subject->setting->tables;
    struct python_naming_request request = {subject->copied_codes, tables,
                                            .confirmed = sample->python.count};
    enum native_detail detail = sampler->arming.engines->native;
    if (subject->state == SUBJECT_JAVA)
        return name_java(sampler, armed, time);
    if (!has_python)
        request.root =
            tables_add_stack(tables, 0, tables_add_marker(tables, MARKER_PYTHON_MISSING));
    if (!detail)
        return python_name_stack(&request, &sample->python);

    struct join join = subject_unwind(subject, &sample->native, detail == NATIVE_ALL);
    /* Another library may have been in the place of one of these when the copy was made. */
    if (time < subject->space.changed_at)
        join.native = (struct native_stack){0};
    else
        learn_stack_size(sampler, armed, native_stack_top(&join.native));
    return add_kernel(sampler, join_stacks(&join, &request, &sample->python));
}

/* Whether a sample of a timer's counts. A dropped one may still have texts that we need. */
static bool keep_time(struct event_sampler *sampler, struct armed_thread *armed,
                      const struct raw_copy *copy)
{
    if (copy->head.flags & RAW_TOO_DEEP) {
        sampler->losses[LOST_TOO_DEEP] += !armed->is_too_deep;
        armed->is_too_deep = true;
        sampler->arming.obstacle = "their Python stacks were too deep to copy at an event";
        armed->thread->capture.stack.count = 0;
        arming_close_timers(armed, false);
        return false;
    }
    if (copy->once) {
        arming_close_timers(armed, true);
        return true;
    }
    armed->credit += armed->worth;
    if (armed->credit < 1)
        return false;
    armed->credit -= 1;
    return true;
}

/*
 * An interrupt cannot bring in a page that has been swapped out, or that the kernel has unmapped to
 * see which CPU wants it, and a copier may not be let onto its CPU. A tick's read gets past both.
 */
static void watch_failures(struct event_sampler *sampler, struct armed_thread *armed,
                           bool has_failed)
{
    const struct python_stack *python = &sampler->sample.python;
    for (size_t i = 0; i < python->count; i++)
        has_failed |= !python->frames[i].identity;
    armed->failures =
        has_failed && sampler->arming.engines->events->sees_python ? armed->failures + 1 : 0;
    if (armed->failures < FAILURE_LIMIT)
        return;
    armed->failures = 0;
    armed->retry_time = clock_now() + RESPITE;
    arming_close_timers(armed, false);
}

static void take_copy(void *context, const struct raw_copy *copy)
{
    struct event_sampler *sampler = context;
    struct armed_thread *armed = copy->owner;
    const struct engines *engines = sampler->arming.engines;
    bool is_time = copy->event == EVENT_TIME;
    raw_sample_read(&sampler->sample, copy);
    enum loss_reason reason;
    bool has_python = take_python(sampler, armed, copy, &reason);
    watch_failures(sampler, armed, !has_python);
    /* A state that has gone may have had no successor, which the native frames show. */
    bool lacks_python = !has_python && reason != LOSS_REASONS;
    if (is_time && !keep_time(sampler, armed, copy))
        return;
    /* Other events are worth their weight even where they have no frames. */
    if (!has_python && is_time && !engines->native) {
        if (reason != LOSS_REASONS)
            sampler->losses[reason]++;
        return;
    }

    uint32_t flags = SAMPLE_RUNNING | (sampler->sample.python.holds_gil ? SAMPLE_GIL : 0);
    struct event_observation seen = {
        {OBSERVED_STACK,
         name(sampler, armed, engines->native ? !lacks_python : has_python, copy->head.time),
         flags},
        copy->head.time,
        .lacks_python = !has_python};
    if (!is_time && copy->event < engines->others.count) {
        seen.event = &engines->others.items[copy->event];
        seen.weight = copy->head.period;
    }
    if (seen.observation.stack)
        sampler->take(sampler->context, armed->subject, armed->thread, &seen);
}

static void forget_code(struct event_sampler *sampler, const struct subject *only)
{
    VECTOR_EACH (item, &sampler->arming.all) {
        struct armed_thread *armed = *item;
        if (!armed->subject->copied_codes || (only && armed->subject != only))
            continue;
        python_codes_clear(armed->subject->copied_codes);
        arming_send_order(&sampler->arming, armed, true);
    }
}

void event_sampler_drain(struct event_sampler *sampler, event_taker *take, void *context)
{
    sampler->take = take;
    sampler->context = context;
    sampler->losses[LOST_RING_FULL] +=
        event_engine_drain(sampler->arming.engines->events, take_copy, sampler);
    VECTOR_EACH (armed, &sampler->arming.all) {
        const struct subject *subject = (*armed)->subject;
        if (subject->copied_codes && python_codes_is_full(subject->copied_codes))
            forget_code(sampler, subject);
    }
}

void event_sampler_forget_names(struct event_sampler *sampler)
{
    forget_code(sampler, NULL);
    if (sampler->kernel)
        kernel_frames_forget_names(sampler->kernel);
}
