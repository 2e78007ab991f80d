#include "capture/capture.h"

#include <pthread.h>

#include "base/heap.h"

enum {
    FIRST_CAPACITY = 32
};

void capture_deinit(struct capture *capture)
{
    VECTOR_DEINIT(&capture->states);
    snapshot_plan_deinit(&capture->plan);
    free(capture->stack.frames);
    capture->stack = (struct python_stack){0};
}

enum python_walk_result capture_walk(struct capture *capture, struct snapshot *snapshot,
                                     bool moving, struct python_stack *stack)
{
    struct python_walker walker = python_walker_over(capture->runtime, snapshot);
    walker.moving = moving;
    walker.wants_anchors = capture->native;
    walker.runnable = capture->thread->stat.state == 'R';
    snapshot_take(snapshot, capture->runtime->memory, &capture->plan);
    enum python_walk_result result = PYTHON_WALKED;
    for (bool grow = !stack->capacity;; grow = true) {
        if (grow) {
            stack->capacity = MIN(MAX(stack->capacity * 4, FIRST_CAPACITY), CAPTURE_DEPTH_LIMIT);
            stack->frames = heap_resize(stack->frames, stack->capacity, sizeof *stack->frames);
        }
        result = python_walk(&walker, capture->states.items, capture->states.count, stack);
        if (!stack->cut || stack->capacity == CAPTURE_DEPTH_LIMIT)
            return result;
    }
}

void capture_rehearse(struct capture *capture, struct snapshot *snapshot, bool has_last_copy)
{
    snapshot_rehearse(snapshot, capture->runtime->memory, &capture->plan);
    struct python_walker walker = python_walker_over(capture->runtime, snapshot);
    if (has_last_copy)
        python_walk(&walker, capture->states.items, capture->states.count, &capture->stack);
}

void capture_call_hook(struct capture *capture)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    if (!capture->after_copy)
        return;
    pthread_mutex_lock(&one_at_a_time);
    capture->after_copy(capture);
    pthread_mutex_unlock(&one_at_a_time);
}

bool capture_judge(struct capture *capture)
{
    bool runnable = capture->thread->stat.state == 'R';
    capture->activity = runnable ? capture_apportion(capture) : ACTIVITY_WAITING;
    if (capture->activity != ACTIVITY_RUNNING && !capture->wants_waiting)
        capture->result = CAPTURE_UNWANTED;
    return capture->result == CAPTURE_PENDING;
}

enum activity capture_apportion(struct capture *capture)
{
    capture->running_credit += capture->thread->cpu_share;
    if (capture->running_credit < 0.5)
        return ACTIVITY_QUEUED;
    capture->running_credit -= 1;
    return ACTIVITY_RUNNING;
}
