#include "runtime/native/errand.h"

#include <sched.h>

static void *run(void *argument)
{
    struct errand *errand = argument;
    /* It shares the caller's CPU, and must not take that from it. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    errand->work(errand->context);
    atomic_store(&errand->is_done, 1);
    futex_wake(&errand->is_done);
    return NULL;
}

bool errand_start(struct errand *errand, void (*work)(void *context), void *context)
{
    *errand = (struct errand){.work = work, .context = context};
    errand->is_under_way = pthread_create(&errand->thread, NULL, run, errand) == 0;
    return errand->is_under_way;
}

bool errand_finish(struct errand *errand, uint64_t deadline)
{
    if (!errand->is_under_way)
        return true;
    if (deadline)
        futex_wait_while(&errand->is_done, 0, deadline);
    if (!atomic_load(&errand->is_done))
        return false;
    pthread_join(errand->thread, NULL);
    errand->is_under_way = false;
    return true;
}
