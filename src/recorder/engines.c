#include "recorder/engines.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "target/permission/probes.h"

enum {
    /* Only threads that run get a timer, but every thread gets the other events. */
    POSTS_FOR_TIMERS = 1 << 10,
    POSTS_FOR_MACHINE = 1 << 12,
    POSTS_FOR_EVENTS = 1 << 14,
};

const char *engine_name(size_t engine)
{
    static const char *const names[] = {"auto", "bpf", "perf", "preempt", "read", "ptrace"};
    return engine < ARRAY_LENGTH(names) ? names[engine] : NULL;
}

void engines_deinit(struct engines *engines)
{
    engine_start_abandon(&engines->start);
    event_engine_destroy(engines->events);
    engines->events = NULL;
    VECTOR_DEINIT(&engines->others);
}

static bool explain(enum means means, struct error *error)
{
    if (error->number == EPERM || error->number == EACCES)
        probe_advise(getpid(), means, error);
    return false;
}

static struct event_engine_needs needs_of(const struct engine_wishes *wishes)
{
    /* A fixed period sets no bound on the rate. */
    double rate = wishes->period ? HIGHEST_EVENT_RATE : wishes->rate;
    return (struct event_engine_needs){rate * (double)MAX(wishes->event_count, 1),
                                       wishes->event_count     ? POSTS_FOR_EVENTS
                                       : wishes->is_continuous ? POSTS_FOR_MACHINE
                                                               : POSTS_FOR_TIMERS,
                                       wishes->native || wishes->native_if_free,
                                       wishes->kernel || wishes->kernel_if_free,
                                       wishes->is_continuous};
}

static bool take_named(struct engines *engines, const struct engine_wishes *wishes,
                       struct error *error)
{
    struct event_engine_needs needs = needs_of(wishes);
    bool is_bpf = wishes->engine == ENGINE_BPF;
    engines->events = is_bpf ? bpf_engine_create(&needs, error) : perf_engine_create(&needs, error);
    return engines->events || explain(is_bpf ? MEANS_BPF : MEANS_PERF_KERNEL, error);
}

static enum engine kind_of(const struct event_engine *engine)
{
    return !engine ? ENGINE_PREEMPT : engine->per_cpu ? ENGINE_PERF : ENGINE_BPF;
}

static bool begin_start(struct engines *engines, const struct event_engine_needs *needs)
{
    if (!event_engine_may_see_kernel())
        return false;
    engines->main = bpf_engine_may_load() ? ENGINE_BPF : ENGINE_PERF;
    if (engines->main == ENGINE_BPF || needs->native)
        engines->start = engine_start_begin(needs, needs->native);
    return engines->start;
}

bool engines_finish_start(struct engines *engines)
{
    struct error error;
    if (!engine_start_finish(&engines->start, &engines->events, &error))
        return false;
    enum engine found = kind_of(engines->events);
    engines->shortfall = (struct error){0};
    if (found != engines->main)
        error_set(&engines->shortfall, "the samples are those of the %s engine, not of %s%s%s",
                  engine_name(found), engine_name(engines->main), engines->events ? "" : ": ",
                  engines->events ? "" : error.message);
    engines->main = found;
    return true;
}

/* For Python frames alone, perf has nothing that `preempt` lacks. */
static bool take_best(struct engines *engines, const struct engine_wishes *wishes,
                      struct error *error)
{
    struct event_engine_needs needs = needs_of(wishes);
    if (wishes->is_urgent && !wishes->event_count && begin_start(engines, &needs))
        return true;
    engines->events = engine_start_now(&needs, needs.native || wishes->event_count, error);
    engines->main = kind_of(engines->events);
    if (wishes->event_count && !engines->events) {
        error_wrap(error, "cannot sample events");
        return explain(MEANS_PERF_KERNEL, error);
    }
    if (engines->events && !engines->events->sees_kernel && !wishes->event_count)
        engines_deinit(engines);
    return true;
}

static bool add_event(struct engines *engines, struct perf_event event, struct error *error)
{
    if (!engines->events->sees_kernel) {
        if (event.scope == SCOPE_KERNEL || perf_event_needs_kernel(&event)) {
            error_set_errno(error, EPERM, "cannot sample %s%s, which happen in the kernel",
                            event.name, perf_event_modifier(event.scope));
            return explain(MEANS_PERF_KERNEL, error);
        }
        event.scope = SCOPE_USER;
    }
    struct perf_event_attr attributes = perf_attributes(&event);
    attributes.disabled = true;
    attributes.sample_period = UINT32_MAX;
    enum perf_failure failure;
    SCOPED_CLOSE int trial = perf_open(&attributes, 0, &failure);
    if (trial < 0 && failure == PERF_UNSUPPORTED)
        return error_set(error,
                         "cannot sample %s: this processor or virtual machine has no such counter; "
                         "use cpu-clock for time, or another software event",
                         event.name);
    if (trial < 0)
        return error_set_errno(error, errno, "cannot sample %s", event.name);
    VECTOR_PUSH(&engines->others, event);
    return true;
}

static void note_shortfall(struct engines *engines, const struct engine_wishes *wishes)
{
    struct error *shortfall = &engines->shortfall;
    bool chose_ticks = !engines->events && wishes->engine != ENGINE_AUTO;
    if (engines->events && !engines->events->sees_kernel) {
        error_set(shortfall, "perf may sample user space only, so the kernel's time is left out "
                             "and its samples have no Python frames");
    } else if (wishes->kernel && !engines->kernel) {
        error_set(shortfall, "there are no kernel frames, which take the bpf or perf engine%s",
                  chose_ticks                  ? "; leave out --engine"
                  : wishes->needs_still_thread ? "; leave out --locals"
                                               : "");
        if (chose_ticks || wishes->needs_still_thread)
            return;
    } else {
        return;
    }
    probe_advise(getpid(), MEANS_PERF_KERNEL, shortfall);
}

/* A kernel lowers its limit by itself where interrupts are slow, and drops what comes near it. */
static bool check_rate(double rate, struct error *error)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    double limit = file_load(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text)
                       ? strtod(buffer_string(&text), NULL)
                       : 0;
    if (rate <= (limit ? MIN(limit / 2, HIGHEST_EVENT_RATE) : HIGHEST_EVENT_RATE))
        return true;
    return error_set(
        error,
        "cannot sample events %g times a second, since kernel.perf_event_max_sample_rate is %g; "
        "give a --rate of at most half that, or raise the sysctl",
        rate, limit);
}

bool engines_choose(struct engines *engines, const struct engine_wishes *wishes,
                    struct error *error)
{
    *engines = (struct engines){wishes->engine,
                                wishes->engine,
                                .rate = wishes->rate,
                                .samples_time = !wishes->event_count || wishes->keeps_time,
                                .is_continuous = wishes->is_continuous,
                                .period = wishes->period};
    bool is_auto = wishes->engine == ENGINE_AUTO;
    if (wishes->engine == ENGINE_BPF || wishes->engine == ENGINE_PERF) {
        if (!check_rate(wishes->rate, error) || !take_named(engines, wishes, error))
            return false;
    } else if (is_auto && !wishes->needs_still_thread &&
               (check_rate(wishes->rate, error) ? !take_best(engines, wishes, error)
                                                : wishes->event_count > 0)) {
        return false;
    }
    for (size_t i = 0; engines->events && i < wishes->event_count; i++) {
        if (perf_event_is_clock(&wishes->events[i]))
            engines->samples_time = true;
        else if (!add_event(engines, wishes->events[i], error))
            return false;
    }

    if (engines->events || engines->start)
        engines->at_ticks = ENGINE_PREEMPT;
    else if (is_auto)
        engines->main = engines->at_ticks =
            wishes->native && wishes->may_stop ? ENGINE_PTRACE : ENGINE_PREEMPT;
    bool is_free = engines->start || (engines->events && engines->events->sees_kernel);
    engines->native = wishes->native                      ? wishes->native
                      : wishes->native_if_free && is_free ? NATIVE_CALLED
                                                          : NATIVE_NONE;
    engines->kernel = is_free && engines->native && (wishes->kernel || wishes->kernel_if_free);
    engines->sleepers_kernel = wishes->kernel;
    note_shortfall(engines, wishes);
    return true;
}

void engines_serve_jvms(struct engines *engines, const struct engine_wishes *wishes)
{
    engines->serves_jvms = true;
    if (engines->events)
        return;
    bool is_auto = wishes->engine == ENGINE_AUTO;
    struct event_engine_needs needs = needs_of(wishes);
    needs.native = true;
    struct error ignored;
    if (is_auto && check_rate(wishes->rate, &ignored))
        engines->events = perf_engine_create(&needs, &ignored);
    if (engines->events) {
        engines->main = ENGINE_PERF;
        if (engines->events->sees_kernel)
            return;
        error_set(&engines->shortfall,
                  "perf may sample user space only, so a JVM's time in the kernel is left out");
    } else if (engines->at_ticks == ENGINE_PTRACE) {
        return;
    } else if (is_auto && wishes->may_stop) {
        engines->main = ENGINE_PTRACE;
        engines->stops_jvms = true;
        return;
    } else {
        error_set(&engines->shortfall,
                  "a JVM's running threads have no frames, which take the bpf, perf or ptrace "
                  "engine; leave out %s",
                  is_auto ? "--nonblocking" : "--engine");
    }
    if (is_auto)
        probe_advise(getpid(), MEANS_PERF_KERNEL, &engines->shortfall);
}
