#include "capture/events/event_engine.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <time.h>

#include "base/heap.h"

void event_engine_destroy(struct event_engine *engine)
{
    if (!engine)
        return;
    VECTOR_DEINIT(&engine->posts);
    VECTOR_DEINIT(&engine->vacant);
    engine->methods->destroy(engine);
}

static void free_post(struct event_engine *engine, struct post *post)
{
    engine->posts.items[(uint16_t)post->cookie] = NULL;
    VECTOR_PUSH(&engine->vacant, (uint16_t)post->cookie);
    buffer_deinit(&post->partial);
    free(post);
}

struct post *event_engine_open_post(struct event_engine *engine, pid_t tid,
                                    const struct memory *memory, void *owner,
                                    enum perf_failure *failure)
{
    *failure = PERF_NO_ROOM;
    if (!engine->vacant.count && engine->posts.count == engine->post_limit)
        return NULL;
    size_t index =
        engine->vacant.count ? engine->vacant.items[--engine->vacant.count] : engine->posts.count;
    VECTOR_EXTEND(&engine->posts, index + 1);
    struct post *post = engine->posts.items[index] = heap_allocate(1, sizeof *post);
    *post = (struct post){owner, tid, memory,
                          (uint64_t)++engine->serial << RAW_COOKIE_SERIAL_SHIFT | index};
    if (!engine->methods->open_post || engine->methods->open_post(engine, post, failure))
        return post;
    free_post(engine, post);
    return NULL;
}

void event_engine_close_post(struct event_engine *engine, struct post *post)
{
    if (engine->methods->close_post)
        engine->methods->close_post(engine, post);
    free_post(engine, post);
}

uint64_t event_engine_drain(struct event_engine *engine,
                            void (*take)(void *context, const struct raw_copy *copy), void *context)
{
    engine->take = take;
    engine->context = context;
    return engine->methods->drain(engine);
}

uint64_t event_engine_cookie(const struct post *post, const struct trigger *trigger)
{
    return post->cookie | (uint64_t)trigger->event << RAW_COOKIE_EVENT_SHIFT |
           (trigger->once ? RAW_COOKIE_ONCE : 0);
}

static struct post *post_of(const struct event_engine *engine, uint64_t cookie)
{
    size_t index = (uint16_t)cookie;
    struct post *post = index < engine->posts.count ? engine->posts.items[index] : NULL;
    return post && !((post->cookie ^ cookie) >> RAW_COOKIE_SERIAL_SHIFT) ? post : NULL;
}

/* A copy that ran out of room has no last piece, and the next begins again at 0. */
void event_engine_take_piece(struct event_engine *engine, const void *piece, size_t length)
{
    struct raw_piece head;
    if (length < sizeof head)
        return;
    memcpy(&head, piece, sizeof head);
    struct post *post = post_of(engine, head.cookie);
    if (!post || (head.index && head.index != post->next_piece))
        return;
    struct raw_copy copy = {post->owner,
                            head,
                            (uint8_t)(head.cookie >> RAW_COOKIE_EVENT_SHIFT),
                            head.cookie & RAW_COOKIE_ONCE,
                            (const uint8_t *)piece + sizeof head,
                            length - sizeof head};
    bool is_last = head.flags & RAW_LAST;
    post->next_piece = is_last ? 0 : head.index + 1;
    if (head.index || !is_last) {
        buffer_truncate(&post->partial, head.index ? post->partial.length : 0);
        buffer_add(&post->partial, copy.chunks, copy.length);
        copy.chunks = (const uint8_t *)post->partial.data;
        copy.length = post->partial.length;
    }
    if (!is_last)
        return;
    engine->take(engine->context, &copy);
    buffer_deinit(&post->partial);
}

bool event_engine_enable(int event, const struct trigger *trigger)
{
    return (trigger->once ? ioctl(event, PERF_EVENT_IOC_REFRESH, 1)
                          : ioctl(event, PERF_EVENT_IOC_ENABLE, 0)) == 0;
}

/* An exec or an exit takes the event away. */
enum perf_failure event_engine_failure(int number)
{
    return number == ENODEV ? PERF_GONE : perf_failure_of(number);
}

static int open_dummy(bool kernel, pid_t tid, int cpu, enum perf_failure *failure)
{
    const struct perf_event dummy = {"dummy", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY,
                                     kernel ? SCOPE_ALL : SCOPE_USER};
    struct perf_event_attr attributes = perf_attributes(&dummy);
    attributes.disabled = attributes.use_clockid = true;
    attributes.clockid = CLOCK_MONOTONIC;
    return perf_open_on(&attributes, tid, cpu, failure);
}

int event_engine_open_idle_event(bool kernel, int cpu, enum perf_failure *failure)
{
    return open_dummy(kernel, 0, cpu, failure);
}

/* Our rights are checked before the thread is looked for, and no thread can have this id. */
bool event_engine_may_see_kernel(void)
{
    enum perf_failure failure;
    return open_dummy(true, INT_MAX, -1, &failure) < 0 && failure == PERF_GONE;
}
