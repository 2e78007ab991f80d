#include "capture/read_engine.h"

#include "capture/stack_copy.h"
#include "runtime/python/coherence.h"

enum {
    ATTEMPTS = 8
};

void read_engine_init(struct read_engine *engine)
{
    *engine = (struct read_engine){.first = snapshot_create(), .second = snapshot_create()};
}

void read_engine_deinit(struct read_engine *engine)
{
    snapshot_destroy(engine->first);
    snapshot_destroy(engine->second);
    free(engine->later.frames);
    *engine = (struct read_engine){0};
}

static bool slept_throughout(struct thread *thread)
{
    struct proc_schedstat after;
    return thread->stat.state != 'R' && thread_read_counters(thread, &after) &&
           after.arrivals == thread->counters.arrivals && after.runtime == thread->counters.runtime;
}

static bool settle(struct read_engine *engine, struct capture *capture)
{
    struct python_walker walker = python_walker_over(capture->runtime, engine->first);
    if (python_calls_are_evident(&walker, &capture->stack))
        return python_settle_stack(&walker, &capture->stack, NULL);
    if (capture_walk(capture, engine->second, true, &engine->later) != PYTHON_WALKED)
        engine->later.count = 0;
    return python_settle_stack(&walker, &capture->stack, &engine->later);
}

static enum capture_result attempt(struct read_engine *engine, struct capture *capture)
{
    switch (
        capture_walk(capture, engine->first, capture->thread->stat.state == 'R', &capture->stack)) {
    case PYTHON_WALK_STALE:
        return CAPTURE_STALE;
    case PYTHON_WALK_BROKEN:
        return CAPTURE_TORN;
    case PYTHON_WALKED:
        break;
    }
    if (capture->native && capture->thread->stat.state != 'R')
        stack_copy_sleeper(capture);
    if (slept_throughout(capture->thread))
        return CAPTURE_EXACT;
    if (capture->native)
        capture->native->is_taken = false;
    return settle(engine, capture) ? CAPTURE_CHECKED : CAPTURE_TORN;
}

void read_engine_capture(struct read_engine *engine, struct capture *capture)
{
    capture->result = CAPTURE_TORN;
    for (int i = 0; i < ATTEMPTS && capture->result == CAPTURE_TORN; i++) {
        capture->result = attempt(engine, capture);
        snapshot_update_plan(engine->first, &capture->plan);
    }
    if (capture->result == CAPTURE_EXACT || capture->result == CAPTURE_CHECKED)
        capture_call_hook(capture);
}

size_t read_engine_confirm(struct read_engine *engine, struct capture *capture)
{
    if (capture_walk(capture, engine->second, false, &engine->later) != PYTHON_WALKED)
        return 0;
    return python_common_depth(&capture->stack, &engine->later);
}
