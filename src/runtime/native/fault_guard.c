#include "runtime/native/fault_guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"

static _Thread_local sigjmp_buf *volatile way_out;
static struct sigaction former_bus_action, former_segv_action;

static void on_fault(int number, siginfo_t *details, void *registers)
{
    (void)registers;
    bool was_sent = details->si_code <= 0 && details->si_code != SI_TIMER;
    if (way_out && !was_sent)
        siglongjmp(*way_out, 1);
    /* A real fault happens again on return. */
    sigaction(number, number == SIGBUS ? &former_bus_action : &former_segv_action, NULL);
    if (was_sent)
        raise(number);
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGBUS, &action, &former_bus_action);
    sigaction(SIGSEGV, &action, &former_segv_action);
}

bool fault_guard_run(void (*work)(void *context), void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);

    /* The kernel kills a thread that faults with the signal blocked. */
    sigset_t faults, mask;
    sigemptyset(&faults);
    sigaddset(&faults, SIGBUS);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, &mask);

    sigjmp_buf here;
    sigjmp_buf *volatile outer = way_out;
    volatile bool finished = false;
    if (sigsetjmp(here, 0) == 0) {
        way_out = &here;
        work(context);
        finished = true;
    }
    way_out = outer;
    if (sigismember(&mask, SIGBUS) || sigismember(&mask, SIGSEGV))
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return finished;
}

struct timed_work {
    void (*work)(void *context);
    void *context;
    struct itimerspec limit;
    timer_t timer;
};

/* The timer runs only inside the guard, so its signal cannot end an outer one. */
static void run_timed(void *context)
{
    const struct timed_work *timed = context;
    timer_settime(timed->timer, 0, &timed->limit, NULL);
    timed->work(timed->context);
    timer_settime(timed->timer, 0, &(struct itimerspec){0}, NULL);
}

bool fault_guard_run_within(uint64_t nanoseconds, void (*work)(void *context), void *context)
{
    struct timed_work timed = {work, context, {.it_value = clock_timespec(nanoseconds)}};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGBUS};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timed.timer) != 0)
        return fault_guard_run(work, context);
    bool finished = fault_guard_run(run_timed, &timed);
    timer_delete(timed.timer);
    return finished;
}
