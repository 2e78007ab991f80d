#include "recorder/tally.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "target/permission/probes.h"

enum {
    ATTEMPTS = 4
};

/* How to open the events, and what stood in the way. */
struct opening {
    bool at_exec;
    pid_list threads;
    pid_t refuser; /* A process that is closed to perf, or 0. */
    bool kernel_refused, takes_children;
    size_t without_room;
};

void tally_deinit(struct tally *tally)
{
    accounts_deinit(&tally->accounts);
    throttling_deinit(&tally->throttling);
    VECTOR_EACH (counter, &tally->counters)
        counter_close(counter);
    VECTOR_EACH (warning, &tally->warnings)
        free(*warning);
    VECTOR_DEINIT(&tally->counters);
    VECTOR_DEINIT(&tally->counts);
    VECTOR_DEINIT(&tally->warnings);
}

void tally_warn(struct tally *tally, const char *format, ...)
{
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    VECTOR_PUSH(&tally->warnings, heap_copy_string(text));
}

/* Returns whether the kernel's accounts have the event. */
static bool read_accounts(const struct perf_event *event, const struct usage *usage,
                          uint64_t *value)
{
    const uint64_t *of = usage->of;
    if (perf_event_is_clock(event)) {
        *value = event->scope == SCOPE_USER     ? of[USAGE_USER]
                 : event->scope == SCOPE_KERNEL ? of[USAGE_SYSTEM]
                                                : of[USAGE_CPU];
        return true;
    }
    if (event->type != PERF_TYPE_SOFTWARE)
        return false;
    switch (event->config) {
    case PERF_COUNT_SW_CONTEXT_SWITCHES:
        *value = of[USAGE_SWITCHES];
        return true;
    case PERF_COUNT_SW_PAGE_FAULTS:
        *value = of[USAGE_MINOR_FAULTS] + of[USAGE_MAJOR_FAULTS];
        break;
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
        *value = of[USAGE_MINOR_FAULTS];
        break;
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
        *value = of[USAGE_MAJOR_FAULTS];
        break;
    default:
        return false;
    }
    return event->scope == SCOPE_ALL;
}

static bool is_in_accounts(const struct perf_event *event)
{
    uint64_t ignored = 0;
    return read_accounts(event, &(struct usage){0}, &ignored);
}

static bool open_in_scope(struct tally *tally, struct opening *opening, size_t index,
                          enum event_scope scope, enum perf_failure *failure)
{
    struct perf_event event = tally->counts.items[index].event;
    event.scope = scope;
    struct perf_event_attr attributes = perf_attributes(&event);
    attributes.disabled = attributes.enable_on_exec = opening->at_exec;
    opening->takes_children |= !perf_inherit(&attributes, tally->accounts.follows_children);
    return counter_open(&tally->counters.items[index], attributes, &opening->threads, failure);
}

static bool open_perf(struct tally *tally, struct opening *opening, size_t index,
                      enum perf_failure *failure)
{
    struct count *count = &tally->counts.items[index];
    const struct perf_event *event = &count->event;
    *failure = PERF_REFUSED;
    if (opening->refuser)
        return false;
    /* A clock counts time in the kernel whatever its scope, so the least privilege does. */
    if (perf_event_is_clock(event))
        return event->scope == SCOPE_ALL &&
               open_in_scope(tally, opening, index, SCOPE_USER, failure);
    if (open_in_scope(tally, opening, index, event->scope, failure))
        return true;
    if (*failure != PERF_REFUSED || event->scope == SCOPE_USER)
        return false;
    opening->kernel_refused = true;
    if (event->scope == SCOPE_KERNEL || perf_event_needs_kernel(event) ||
        !open_in_scope(tally, opening, index, SCOPE_USER, failure))
        return false;
    count->scope = SCOPE_USER;
    return true;
}

static void open_event(struct tally *tally, struct opening *opening, size_t index)
{
    struct count *count = &tally->counts.items[index];
    *count = (struct count){count->event, count->event.scope, COUNT_COUNTED};
    enum perf_failure failure;
    if (open_perf(tally, opening, index, &failure))
        return;
    opening->without_room += failure == PERF_NO_ROOM;
    count->from_proc = is_in_accounts(&count->event);
    if (!count->from_proc)
        count->status = failure == PERF_REFUSED       ? COUNT_NOT_PERMITTED
                        : failure == PERF_UNSUPPORTED ? COUNT_NOT_SUPPORTED
                                                      : COUNT_NOT_COUNTED;
}

/* Returns how many threads have begun meanwhile. Each may have inherited an event, or not. */
static size_t open_events(struct tally *tally, struct opening *opening)
{
    VECTOR_EACH (counter, &tally->counters)
        counter_close(counter);
    opening->threads.count = opening->without_room = 0;
    accounts_look(&tally->accounts);
    accounts_list_threads(&tally->accounts, &opening->threads);
    /* Descriptors may run out, so the events that have no other source go first. */
    for (int second = 0; second <= 1; second++)
        for (size_t i = 0; i < tally->counts.count; i++)
            if (is_in_accounts(&tally->counts.items[i].event) == second)
                open_event(tally, opening, i);

    bool uses_perf = false;
    VECTOR_EACH (counter, &tally->counters)
        uses_perf |= counter->descriptors.count > 0;
    SCOPED(map_deinit) struct map known = {0};
    VECTOR_EACH (tid, &opening->threads)
        map_set(&known, (uint64_t)*tid, 1);
    pid_list now = {0};
    accounts_look(&tally->accounts);
    accounts_list_threads(&tally->accounts, &now);
    size_t late = 0;
    VECTOR_EACH (tid, &now)
        late += uses_perf && !map_get(&known, (uint64_t)*tid);
    VECTOR_DEINIT(&now);
    return late;
}

static void warn_of_obstacles(struct tally *tally, const struct opening *opening, rlim_t file_limit)
{
    struct error error;
    if (opening->refuser) {
        error_set(&error, "perf events are refused, so only what /proc keeps is counted");
        probe_advise(opening->refuser, MEANS_PERF, &error);
        tally_warn(tally, "%s", error.message);
    } else if (opening->kernel_refused) {
        error_set(&error, "perf may count in user space only (:u)");
        probe_advise(accounts_living(&tally->accounts), MEANS_PERF_KERNEL, &error);
        tally_warn(tally, "%s", error.message);
    }
    if (opening->without_room)
        tally_warn(tally,
                   "ran out of descriptors, so %zu of the events %s taken from /proc or not "
                   "counted; each needs %zu, one for each thread, and the limit is %llu; raise "
                   "`ulimit -Hn`, or give fewer events with -e",
                   opening->without_room, opening->without_room == 1 ? "is" : "are",
                   opening->threads.count, (unsigned long long)file_limit);
    if (opening->takes_children)
        tally_warn(tally, "before Linux 5.13, perf counts new child processes even without -s");
    if (tally->throttling.unread)
        tally_warn(tally,
                   "the cgroup of process %d is out of reach, so its CPU throttling is not "
                   "measured; `sidelight doctor` says why",
                   tally->throttling.unread);
}

void tally_begin(struct tally *tally, const perf_event_list *events, bool at_exec)
{
    struct rlimit files = {0};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    VECTOR_EACH (event, events)
        VECTOR_PUSH(&tally->counts, (struct count){*event});
    VECTOR_EXTEND(&tally->counters, events->count);

    struct opening opening = {at_exec};
    accounts_look(&tally->accounts);
    VECTOR_EACH (member, &tally->accounts.members) {
        throttling_add(&tally->throttling, member->pid);
        if (!opening.refuser && !member->has_ended && perf_is_refused(member->pid))
            opening.refuser = member->pid;
    }
    /* To open an event on a late thread could count it twice, so we begin again. */
    size_t late = open_events(tally, &opening);
    for (int attempt = 1; late && attempt < ATTEMPTS; attempt++)
        late = open_events(tally, &opening);
    if (late)
        tally_warn(tally,
                   "threads kept starting while the counters were opened, and up to %zu of them "
                   "may be left out; a job that is launched with -- is counted whole",
                   late);
    warn_of_obstacles(tally, &opening, files.rlim_cur);
    tally->thread_count = opening.threads.count;
    VECTOR_DEINIT(&opening.threads);

    VECTOR_EACH (count, &tally->counts)
        tally->accounts.reads_switches |=
            count->from_proc && count->event.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
    accounts_begin(&tally->accounts);
    throttling_begin(&tally->throttling);
    tally->began = clock_now();
    VECTOR_EACH (counter, &tally->counters)
        counter_begin(counter);
}

void tally_look(struct tally *tally)
{
    accounts_look(&tally->accounts);
    throttling_look(&tally->throttling);
}

/* The kernel drops a process's events without a word. The two clocks never differ this much. */
static void warn_if_detached(struct tally *tally)
{
    uint64_t charged = tally->usage.of[USAGE_CPU];
    VECTOR_EACH (count, &tally->counts) {
        if (!perf_event_is_clock(&count->event) || count->from_proc ||
            count->status != COUNT_COUNTED || 2 * count->value + SECOND / 10 >= charged)
            continue;
        tally_warn(tally,
                   "perf saw only %.2f s of the job's %.2f s of CPU time, as when it runs a setuid "
                   "program, so its other counts are short too; attach to that program with -p",
                   clock_seconds(count->value), clock_seconds(charged));
        return;
    }
}

void tally_finish(struct tally *tally, pid_t job, const struct rusage *used)
{
    tally->elapsed = clock_now() - tally->began;
    for (size_t i = 0; i < tally->counts.count; i++) {
        struct count *count = &tally->counts.items[i];
        struct perf_reading reading;
        if (counter_read(&tally->counters.items[i], &reading))
            count_scale(count, reading);
        else if (count->status == COUNT_COUNTED && !count->from_proc)
            count->status = COUNT_NOT_COUNTED;
    }
    if (used)
        accounts_settle(&tally->accounts, job, used);
    else
        accounts_look(&tally->accounts);
    throttling_look(&tally->throttling);
    tally->usage = accounts_total(&tally->accounts);
    VECTOR_EACH (count, &tally->counts) {
        struct perf_reading whole = {0};
        if (count->from_proc && read_accounts(&count->event, &tally->usage, &whole.value))
            count_scale(count, whole);
    }
    warn_if_detached(tally);
    VECTOR_EACH (counter, &tally->counters)
        counter_close(counter);
}
