#include "capture/ptrace_engine.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "base/clock.h"
#include "base/futex.h"
#include "base/heap.h"
#include "capture/ptrace_registers.h"
#include "capture/scheduling.h"
#include "capture/stack_copy.h"

/*
 * A thread can take any time to stop, and cannot be let go before it has. So the waiting is done by
 * a tracer thread, which can be abandoned: it then lets the thread go as soon as that stops, and
 * ends.
 *
 * Were we stopped meanwhile, the thread would wait for us. So a timer that sends us SIGCONT is set
 * for as long as we have it.
 */

#define TRACER_SLICE (300 * MICROSECOND)
#define LONGEST_HOLD (250 * MILLISECOND)

enum {
    TRACER_STACK_SIZE = 256 << 10
};

enum tracer_state {
    TRACER_IDLE,
    TRACER_POSTED,
    TRACER_COPYING,
    TRACER_ABANDONED, /* It frees itself. */
};

/* `capture` is the tracer's from when it makes itself COPYING until it is idle again. */
struct tracer {
    atomic_uint state;
    atomic_uint owners;
    atomic_int tid;
    struct capture *capture;
    struct snapshot *snapshot;
    int refusal; /* An errno. */
    bool
        is_spent; /* It ends, since only that lets go of a thread in a state that we do not know. */
};

struct ptrace_engine {
    struct tracer *tracer; /* Or NULL. */
};

static void release_tracer(struct tracer *tracer)
{
    if (atomic_fetch_sub(&tracer->owners, 1) > 1)
        return;
    snapshot_destroy(tracer->snapshot);
    free(tracer);
}

static void copy(struct tracer *tracer, const struct registers *registers)
{
    struct capture *capture = tracer->capture;
    enum python_walk_result walked =
        capture_walk(capture, tracer->snapshot, false, &capture->stack);
    if (walked == PYTHON_WALKED) {
        capture_call_hook(capture);
        if (capture->native) {
            capture->native->registers = *registers;
            stack_copy(capture);
        }
    }
    if (walked != PYTHON_WALK_BROKEN)
        capture->result = walked == PYTHON_WALKED ? CAPTURE_EXACT : CAPTURE_STALE;
}

/* Any tracee of this thread: one that calls exec meanwhile gets another id. */
static bool await_stop(siginfo_t *stop)
{
    /* Taking the stop off the queue would lose its signal if we died before passing that on. */
    const int options = WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD;
    while (waitid(P_ALL, 0, stop, options) != 0)
        if (errno != EINTR)
            return false;
    return stop->si_code == CLD_TRAPPED;
}

static bool claim(struct tracer *tracer)
{
    unsigned state = TRACER_POSTED;
    return atomic_compare_exchange_strong(&tracer->state, &state, TRACER_COPYING);
}

/* Returns false if the tracer has been abandoned. */
static bool visit(struct tracer *tracer, pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) != 0) {
        tracer->refusal = errno;
        return claim(tracer);
    }
    siginfo_t stop = {0};
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    bool stopped = await_stop(&stop) && stop.si_pid == tid;
    bool is_ours = stop.si_status >> 8 == PTRACE_EVENT_STOP;
    struct registers registers;
    stopped = stopped && ptrace_registers_take(tid, is_ours, &registers);
    bool claimed = claim(tracer);
    if (claimed && stopped)
        copy(tracer, &registers);
    uintptr_t signal = is_ours ? 0 : (uintptr_t)stop.si_status;
    tracer->is_spent = !stopped || ptrace(PTRACE_DETACH, tid, 0, (void *)signal) != 0;
    if (claimed && stopped)
        snapshot_update_plan(tracer->snapshot, &tracer->capture->plan);
    return claimed;
}

static void set_alarm(const timer_t *alarm, uint64_t interval)
{
    struct timespec time = clock_timespec(interval);
    if (alarm)
        timer_settime(*alarm, 0, &(struct itimerspec){time, time}, NULL);
}

static void *run_tracer(void *argument)
{
    struct tracer *tracer = argument;
    scheduling_ask_for_slice(TRACER_SLICE);
    timer_t timer;
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    const timer_t *alarm = timer_create(CLOCK_MONOTONIC, &resume, &timer) == 0 ? &timer : NULL;
    for (bool goes_on = true; goes_on;) {
        futex_wait_while(&tracer->state, TRACER_IDLE, NO_DEADLINE);
        unsigned state = atomic_load(&tracer->state);
        if (state == TRACER_IDLE)
            continue;
        set_alarm(alarm, LONGEST_HOLD);
        if (state == TRACER_ABANDONED || !visit(tracer, atomic_load(&tracer->tid)))
            break;
        goes_on = !tracer->is_spent;
        if (goes_on)
            set_alarm(alarm, 0);
        atomic_store(&tracer->state, TRACER_IDLE);
        futex_wake(&tracer->state);
    }
    release_tracer(tracer);
    if (alarm)
        timer_delete(timer);
    return NULL;
}

static struct tracer *start_tracer(void)
{
    struct tracer *tracer = heap_allocate(1, sizeof *tracer);
    tracer->snapshot = snapshot_create();
    atomic_init(&tracer->owners, 2);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TRACER_STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = pthread_create(&thread, &attributes, run_tracer, tracer) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        return tracer;
    atomic_store(&tracer->owners, 1);
    release_tracer(tracer);
    return NULL;
}

static void abandon_tracer(struct ptrace_engine *engine)
{
    atomic_store(&engine->tracer->state, TRACER_ABANDONED);
    futex_wake(&engine->tracer->state);
    release_tracer(engine->tracer);
    engine->tracer = NULL;
}

struct ptrace_engine *ptrace_engine_create(void)
{
    /* Or each stop would wake whoever waits for our signals. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    return heap_allocate(1, sizeof(struct ptrace_engine));
}

void ptrace_engine_destroy(struct ptrace_engine *engine)
{
    if (engine && engine->tracer)
        abandon_tracer(engine);
    free(engine);
}

/* Returns whether the tracer has finished, or else marks it as abandoned. */
static bool await_tracer(struct tracer *tracer, uint64_t deadline)
{
    for (unsigned state; (state = atomic_load(&tracer->state)) != TRACER_IDLE;) {
        bool may_leave = state == TRACER_POSTED;
        if (may_leave && clock_now() >= deadline &&
            atomic_compare_exchange_strong(&tracer->state, &state, TRACER_ABANDONED))
            return false;
        futex_wait_while(&tracer->state, may_leave ? TRACER_POSTED : TRACER_COPYING,
                         may_leave ? deadline : NO_DEADLINE);
    }
    return true;
}

const char *ptrace_engine_capture(struct ptrace_engine *engine, struct capture *capture,
                                  uint64_t patience)
{
    struct thread *thread = capture->thread;
    struct proc_stat stat;
    /* The shorter the time from seeing it run to the stop, the fewer system calls are cut. */
    if (thread->stat.state != 'R' || !thread_read_stat(thread, &stat) || stat.state != 'R')
        return NULL;
    if (!engine->tracer && !(engine->tracer = start_tracer()))
        return "we may not start another thread";

    struct tracer *tracer = engine->tracer;
    tracer->capture = capture;
    tracer->refusal = 0;
    atomic_store(&tracer->tid, thread->tid);
    atomic_store(&tracer->state, TRACER_POSTED);
    futex_wake(&tracer->state);
    bool finished = await_tracer(tracer, clock_now() + patience);
    int refusal = finished ? tracer->refusal : 0;
    if (!finished || tracer->is_spent)
        abandon_tracer(engine);
    /* One that is ending is refused too. */
    bool lasts =
        refusal && refusal != ESRCH && thread_read_stat(thread, &stat) && !strchr("ZX", stat.state);
    return lasts ? "ptrace was refused, or another tracer had them; `sidelight doctor` tells which"
                 : NULL;
}
