#include "capture/read_engine.h"

#include "capture/stack_copy.h"
#include "runtime/python/coherence.h"

enum {
    ATTEMPTS = 8,
    /*
     * Where most copies are torn, two can be torn alike, and before 3.11 nothing else checks them.
     * A torn attempt adds to a thread's unrest and a good one takes away; past a level, more must
     * agree.
     */
    UNREST_RELIEF = 4,
    UNREST_LEVEL = 8,
    UNREST_LIMIT = 32,
    COPIES_IN_UNREST = 5,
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

static bool stays_the_same(struct read_engine *engine, struct capture *capture)
{
    for (int copies = 0; copies < COPIES_IN_UNREST; copies++)
        if (capture_walk(capture, engine->second, true, &engine->later) != PYTHON_WALKED ||
            engine->later.count != capture->stack.count ||
            python_common_depth(&capture->stack, &engine->later) != capture->stack.count)
            return false;
    return true;
}

static bool settle(struct read_engine *engine, struct capture *capture)
{
    if (capture->is_strict && !stays_the_same(engine, capture))
        return false;
    struct python_walker walker = python_walker_over(capture->runtime, engine->first);
    if (python_calls_are_evident(&walker, &capture->stack))
        return python_settle_stack(&walker, &capture->stack, NULL);
    bool has_evidence = walker.layout->frame_function >= 0;
    int copies = has_evidence || capture->unrest < UNREST_LEVEL ? 1 : COPIES_IN_UNREST;
    for (; copies; copies--) {
        if (capture_walk(capture, engine->second, true, &engine->later) != PYTHON_WALKED)
            engine->later.count = 0;
        if (!python_settle_stack(&walker, &capture->stack, &engine->later))
            return false;
    }
    return true;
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
        int change = capture->result == CAPTURE_TORN ? 1 : -UNREST_RELIEF;
        capture->unrest = MIN(MAX(capture->unrest + change, 0), UNREST_LIMIT);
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
