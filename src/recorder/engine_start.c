#include "recorder/engine_start.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/heap.h"

struct engine_start {
    struct event_engine_needs needs;
    bool may_be_perf;
    struct event_engine *engine;
    struct error error;
    atomic_bool has_one_owner; /* The other has finished with it. */
};

struct event_engine *engine_start_now(const struct event_engine_needs *needs, bool may_be_perf,
                                      struct error *error)
{
    struct event_engine *engine = bpf_engine_create(needs, error);
    return engine || !may_be_perf ? engine : perf_engine_create(needs, error);
}

static void let_go(struct engine_start *start)
{
    if (!atomic_exchange(&start->has_one_owner, true))
        return;
    event_engine_destroy(start->engine);
    free(start);
}

static void *run(void *argument)
{
    struct engine_start *start = argument;
    start->engine = engine_start_now(&start->needs, start->may_be_perf, &start->error);
    let_go(start);
    return NULL;
}

struct engine_start *engine_start_begin(const struct event_engine_needs *needs, bool may_be_perf)
{
    struct engine_start *start = heap_allocate(1, sizeof *start);
    *start = (struct engine_start){*needs, may_be_perf};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, start) != 0) {
        free(start);
        return NULL;
    }
    pthread_detach(thread);
    return start;
}

bool engine_start_finish(struct engine_start **start, struct event_engine **engine,
                         struct error *error)
{
    if (!*start || !atomic_load(&(*start)->has_one_owner))
        return false;
    *engine = (*start)->engine;
    *error = (*start)->error;
    free(*start);
    *start = NULL;
    return true;
}

void engine_start_abandon(struct engine_start **start)
{
    if (*start)
        let_go(*start);
    *start = NULL;
}
