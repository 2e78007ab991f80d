#include "capture/preempt_engine.h"

#include <pthread.h>
#include <sched.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/futex.h"
#include "base/heap.h"
#include "base/scope.h"
#include "capture/scheduling.h"
#include "capture/still_copy.h"
#include <fcntl.h>

#define COPIER_SLICE (200 * MICROSECOND)

/* Waiting awake spares the copier a system call on the job's CPU, and keeps our own from idling,
 * which would invite the displaced thread to migrate to it. */
#define SPIN_TIME (150 * MICROSECOND)

/* A visit that begins later than this after it was asked for is `late`. */
#define PROMPT_TIME (200 * MICROSECOND)

/* We displace someone from our own CPU too. Its copier waits for the scheduler to refill it. */
#define REFILL_TIME (60 * MICROSECOND)

/* The longest that a copier keeps its CPU for a copy that is made from afar. */
#define HOLD_TIME (120 * MICROSECOND)

/* A thread with this much of a CPU is taken to be alone on it. */
#define SOLE_SHARE 0.85

enum {
    PAGE_LIMIT = 96, /* A copy of more would outlast the slice, and cost the job too much. */
    AFAR_PAGE_LIMIT = 24,
    ROUNDS = 2,
};

enum copier_state {
    COPIER_IDLE,
    COPIER_POSTED,
    COPIER_BUSY,
    COPIER_QUITTING,
};

/*
 * Most of what a copy costs the job is cache misses, since the copier has not run since the last.
 * The caller can take those beforehand, on its own CPU. So it offers to copy while the copier only
 * holds the job's CPU. If the offer is gone when the copier wakes, that copies as usual.
 */
enum offer {
    OFFER_NONE,
    OFFER_OPEN,
    OFFER_TAKEN,
};

/* `visit` and `captures` are the copier's from when it makes itself busy until it is idle again,
 * unless it takes an offer. */
struct copier {
    pthread_t thread;
    bool started;
    atomic_uint state, offer;
    atomic_uint finished; /* Cleared by whoever sleeps on it, so that the copier wakes them. */
    struct visit visit;
    VECTOR(struct capture *) captures;
    uint64_t begins;
};

struct preempt_engine {
    VECTOR(struct copier *) copiers; /* By CPU. */
    VECTOR(struct copier *) engaged;
    cpu_set_t allowed;         /* Our affinity as we found it. */
    struct snapshot *snapshot; /* For copies from afar, */
    pid_t copied_tid;          /* and whose it holds. */
};

static void copy_all(struct copier *copier)
{
    VECTOR_EACH (capture, &copier->captures)
        still_copy(&copier->visit, *capture);
}

static bool hold_cpu(struct copier *copier, uint64_t now)
{
    unsigned offer = OFFER_OPEN;
    if (sched_getcpu() != copier->visit.cpu ||
        !atomic_compare_exchange_strong(&copier->offer, &offer, OFFER_TAKEN))
        return false;
    while (atomic_load(&copier->offer) == OFFER_TAKEN && clock_now() < now + HOLD_TIME)
        continue;
    return true;
}

static void *run_copier(void *argument)
{
    struct copier *copier = argument;
    scheduling_ask_for_slice(COPIER_SLICE);
    for (;;) {
        futex_wait_while(&copier->state, COPIER_IDLE, NO_DEADLINE);
        unsigned state = COPIER_POSTED;
        if (!atomic_compare_exchange_strong(&copier->state, &state, COPIER_BUSY)) {
            if (state == COPIER_QUITTING)
                return NULL;
            continue;
        }
        uint64_t now = clock_now();
        if (now < copier->begins) {
            clock_sleep_until(copier->begins);
            now = clock_now();
        }
        if (!hold_cpu(copier, now)) {
            copier->visit.late = now > copier->begins + PROMPT_TIME;
            copy_all(copier);
        }
        atomic_store(&copier->state, COPIER_IDLE);
        if (!atomic_exchange(&copier->finished, 1))
            futex_wake(&copier->finished);
    }
}

static struct copier *create_copier(int cpu)
{
    struct copier *copier = heap_allocate(1, sizeof *copier);
    copier->visit = (struct visit){.snapshot = snapshot_create(), .cpu = cpu};
    atomic_init(&copier->finished, 1);
    copier->started = scheduling_start_pinned(&copier->thread, cpu, run_copier, copier);
    return copier;
}

static void destroy_copier(struct copier *copier)
{
    if (!copier)
        return;
    if (copier->started) {
        scheduling_unpin(copier->thread);
        atomic_store(&copier->state, COPIER_QUITTING);
        futex_wake(&copier->state);
        pthread_join(copier->thread, NULL);
    }
    snapshot_destroy(copier->visit.snapshot);
    VECTOR_DEINIT(&copier->captures);
    free(copier);
}

struct preempt_engine *preempt_engine_create(void)
{
    struct preempt_engine *engine = heap_allocate(1, sizeof *engine);
    engine->snapshot = snapshot_create();
    sched_getaffinity(0, sizeof engine->allowed, &engine->allowed);
    return engine;
}

void preempt_engine_destroy(struct preempt_engine *engine)
{
    if (!engine)
        return;
    VECTOR_EACH (copier, &engine->copiers)
        destroy_copier(*copier);
    VECTOR_DEINIT(&engine->copiers);
    VECTOR_DEINIT(&engine->engaged);
    snapshot_destroy(engine->snapshot);
    free(engine);
}

void preempt_engine_rest(struct preempt_engine *engine)
{
    sched_setaffinity(0, sizeof engine->allowed, &engine->allowed);
}

static bool shows_counters(void)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct proc_schedstat own = {0};
    return file_load(AT_FDCWD, "/proc/thread-self/schedstat", KIB, &text) &&
           proc_parse_schedstat(buffer_string(&text), &own) && own.arrivals;
}

const char *preempt_engine_obstacle(struct preempt_engine *engine, const struct capture *capture)
{
    const struct thread *thread = capture->thread;
    int cpu = thread->stat.cpu;
    if (!thread->counters.arrivals || cpu < 0)
        return shows_counters() ? "" : "this kernel does not show its scheduler's counters";
    if (thread->stat.realtime)
        return "they have real-time priority";
    if (capture->plan.pages.count > PAGE_LIMIT)
        return "their stacks are too deep to copy while they wait";
    if (cpu < CPU_SETSIZE) {
        VECTOR_EXTEND(&engine->copiers, (size_t)cpu + 1);
        if (!engine->copiers.items[cpu])
            engine->copiers.items[cpu] = create_copier(cpu);
        if (engine->copiers.items[cpu]->started)
            return NULL;
    }
    return "we may not run on their CPUs";
}

static void post(struct copier *copier, bool on_own_cpu, bool look_is_fresh)
{
    copier->visit.contested = on_own_cpu || copier->captures.count > 1;
    copier->visit.displaced = false;
    VECTOR_EACH (capture, &copier->captures) {
        struct proc_schedstat counters = (*capture)->thread->counters;
        if (!look_is_fresh)
            thread_read_counters((*capture)->thread, &counters);
        (*capture)->runtime_when_posted = counters.runtime;
    }
    copier->begins = clock_now() + (on_own_cpu ? REFILL_TIME : 0);
    atomic_store(&copier->state, COPIER_POSTED);
    futex_wake(&copier->state);
}

static void serve_own_cpu(struct copier *copier)
{
    if (copier->captures.count > 1 || copier->captures.items[0]->thread->cpu_share < SOLE_SHARE) {
        post(copier, true, false);
        return;
    }
    copier->visit.contested = copier->visit.late = false;
    copier->visit.displaced = true;
    copy_all(copier);
}

static void await(struct copier *copier, uint64_t spin_until, uint64_t deadline)
{
    while (atomic_load(&copier->state) != COPIER_IDLE && clock_now() < spin_until)
        continue;
    for (;;) {
        unsigned state = COPIER_POSTED;
        bool overdue = clock_now() >= deadline;
        if (overdue && atomic_compare_exchange_strong(&copier->state, &state, COPIER_IDLE))
            break;
        atomic_store(&copier->finished, 0);
        if (atomic_load(&copier->state) == COPIER_IDLE)
            break;
        futex_wait_while(&copier->finished, 0, overdue ? NO_DEADLINE : deadline);
    }
    atomic_store(&copier->finished, 1);
}

/* The scheduler often wakes us where we last ran, so leave a CPU that the job is using. */
static void step_aside(const struct preempt_engine *engine)
{
    cpu_set_t vacant = engine->allowed;
    VECTOR_EACH (copier, &engine->engaged)
        CPU_CLR((*copier)->visit.cpu, &vacant);
    if (CPU_COUNT(&vacant))
        sched_setaffinity(0, sizeof vacant, &vacant);
}

static bool suits_copy_from_afar(const struct capture *capture)
{
    return still_copy_trusts_look(capture->thread) && !capture->after_copy &&
           capture->plan.pages.count && capture->plan.pages.count <= AFAR_PAGE_LIMIT;
}

static void copy_from_afar(struct preempt_engine *engine, struct copier *copier)
{
    struct capture *capture = copier->captures.items[0];
    struct visit visit = {engine->snapshot, copier->visit.cpu, .from_afar = true};
    capture_rehearse(capture, visit.snapshot, engine->copied_tid == capture->thread->tid);
    atomic_store(&copier->offer, OFFER_OPEN);
    post(copier, false, true);
    uint64_t spin_until = clock_now() + SPIN_TIME;
    while (atomic_load(&copier->offer) == OFFER_OPEN && clock_now() < spin_until)
        continue;
    unsigned offer = OFFER_OPEN;
    if (atomic_compare_exchange_strong(&copier->offer, &offer, OFFER_NONE))
        return;
    still_copy(&visit, capture);
    engine->copied_tid = capture->thread->tid;
    atomic_store(&copier->offer, OFFER_NONE);
}

static void run_round(struct preempt_engine *engine, bool look_is_fresh, uint64_t deadline)
{
    struct copier *own = NULL;
    int own_cpu = sched_getcpu();
    VECTOR_EACH (copier, &engine->engaged) {
        if ((*copier)->visit.cpu == own_cpu)
            own = *copier;
        else if (look_is_fresh && suits_copy_from_afar((*copier)->captures.items[0]))
            copy_from_afar(engine, *copier);
        else
            post(*copier, false, look_is_fresh);
    }
    if (own)
        serve_own_cpu(own);

    uint64_t spin_until = own ? 0 : clock_now() + SPIN_TIME;
    VECTOR_EACH (copier, &engine->engaged) {
        await(*copier, spin_until, deadline);
        (*copier)->captures.count = 0;
    }
    if (own)
        step_aside(engine);
}

void preempt_engine_capture(struct preempt_engine *engine, struct capture *const *captures,
                            size_t count, uint64_t patience)
{
    uint64_t deadline = clock_now() + patience;
    for (int round = 0; round < ROUNDS && (!round || clock_now() < deadline); round++) {
        engine->engaged.count = 0;
        for (size_t i = 0; i < count; i++) {
            struct thread *thread = captures[i]->thread;
            if (captures[i]->result != CAPTURE_PENDING ||
                (round && (!thread_read_stat(thread, &thread->stat) ||
                           preempt_engine_obstacle(engine, captures[i]))))
                continue;
            struct copier *copier = engine->copiers.items[thread->stat.cpu];
            if (!copier->captures.count)
                VECTOR_PUSH(&engine->engaged, copier);
            VECTOR_PUSH(&copier->captures, captures[i]);
        }
        run_round(engine, !round && count == 1, deadline);
    }
}
