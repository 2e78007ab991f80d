#include "runtime/python/thread_states.h"

#include <limits.h>

#include "base/map.h"
#include "base/scope.h"

enum {
    INTERPRETER_LIMIT = 4096,
    STATE_LIMIT = 1 << 17,
    READ_ATTEMPTS = 3,
    INTERPRETERS_PER_READ = 16,
    LAST_MINOR_THAT_LENDS = 12,
};

void python_threads_deinit(struct python_threads *list)
{
    VECTOR_DEINIT(&list->threads);
    VECTOR_DEINIT(&list->interpreters);
    snapshot_plan_deinit(&list->plan);
    *list = (struct python_threads){0};
}

static const uint8_t *view_snapshot(void *snapshot, uint64_t address, size_t length)
{
    return snapshot_view(snapshot, address, length);
}

struct python_walker python_walker_over(const struct python_runtime *runtime,
                                        struct snapshot *snapshot)
{
    return (struct python_walker){&runtime->layout, runtime->address, snapshot, view_snapshot};
}

static uint64_t pointer_at(const struct python_walker *walker, uint64_t base, int32_t offset)
{
    return python_walker_field(walker, base + (uint64_t)offset, 8);
}

static pid_t living_tid_at(const struct python_walker *walker, uint64_t address,
                           struct python_tid_set living)
{
    uint64_t tid = python_walker_field(walker, address, 4);
    return tid && tid <= INT_MAX && living.contains(living.context, (pid_t)tid) ? (pid_t)tid : 0;
}

/*
 * Where the C library's record of a thread holds its id. The record's shape tells which library it
 * is. Trying each offset would not do: in a PID namespace, any small number is some thread's id.
 */
static uint64_t tid_address(const struct python_walker *walker, uint64_t record)
{
    const int32_t old_musl = 0x38; /* Before 1.2.2, when the later place held zero. */
#if defined(__aarch64__)
    const int32_t glibc = 0xd0;
    const int32_t musl = 0x20;
    /* Only musl's begins with a pointer to itself. */
    bool is_glibc = pointer_at(walker, record, 0) != record;
#else
    const int32_t glibc = 0x2d0;
    const int32_t musl = 0x30;
    /* Where glibc's has a pointer to itself and then flags, musl's has the links of a ring. */
    bool is_glibc =
        pointer_at(walker, record, 0x10) == record && pointer_at(walker, record, 0x18) != record;
#endif
    if (is_glibc)
        return record + glibc;
    return record + (pointer_at(walker, record, musl) ? musl : old_musl);
}

/*
 * A state names its thread's id from 3.11, but keeps the parent's after a fork that Python did not
 * see. The pthread_t points at the C library's own record of it, which is always current.
 */
static pid_t find_tid(const struct python_walker *walker, const struct python_thread_state *state,
                      struct python_tid_set living)
{
    int32_t own_field = walker->layout->thread_tid;
    pid_t tid = own_field < 0 ? 0 : living_tid_at(walker, state->address + own_field, living);
    if (tid || !state->ident)
        return tid;
    return living_tid_at(walker, tid_address(walker, state->ident), living);
}

static bool read_states(struct python_threads *list, const struct python_walker *walker,
                        uint64_t interpreter, struct python_tid_set living)
{
    const struct python_layout *layout = walker->layout;
    uint64_t address = pointer_at(walker, interpreter, layout->interpreter_threads);
    uint64_t ident = address ? pointer_at(walker, address, layout->thread_ident) : 0;
    VECTOR_PUSH(&list->interpreters, (struct python_interpreter){interpreter, address, ident});
    bool lends = layout->minor <= LAST_MINOR_THAT_LENDS &&
                 pointer_at(walker, interpreter, layout->interpreter_id) != 0;

    SCOPED(map_deinit) struct map idents = {0};
    for (uint64_t newer = 0; address;) {
        if (list->threads.count == STATE_LIMIT ||
            pointer_at(walker, address, layout->thread_interpreter) != interpreter ||
            pointer_at(walker, address, layout->thread_previous) != newer)
            return false;
        ident = pointer_at(walker, address, layout->thread_ident);
        struct python_thread thread = {{address, interpreter, ident, false}, 0};
        newer = address;
        address = pointer_at(walker, address, layout->thread_next);
        thread.state.lent = lends && !address;
        thread.tid = find_tid(walker, &thread.state, living);
        VECTOR_PUSH(&list->threads, thread);

        /* Until its thread starts, a state has no ident, or before 3.12 that of its creator. */
        list->unsettled |= !thread.tid || map_get(&idents, ident);
        map_set(&idents, ident, 1);
    }
    return true;
}

static bool read_lists(struct python_threads *list, const struct python_walker *walker,
                       struct python_tid_set living)
{
    list->threads.count = list->interpreters.count = 0;
    list->unsettled = false;
    uint64_t interpreter =
        pointer_at(walker, walker->runtime, walker->layout->runtime_interpreters);
    while (interpreter) {
        if (list->interpreters.count == INTERPRETER_LIMIT ||
            !read_states(list, walker, interpreter, living))
            return false;
        interpreter = pointer_at(walker, interpreter, walker->layout->interpreter_next);
    }
    return true;
}

void python_threads_read(struct python_threads *list, const struct python_runtime *runtime,
                         struct python_tid_set living, struct snapshot *snapshot)
{
    struct python_walker walker = python_walker_over(runtime, snapshot);
    bool whole = false;
    for (int attempt = 0; attempt < READ_ATTEMPTS && !whole; attempt++) {
        snapshot_take(snapshot, runtime->memory, &list->plan);
        whole = read_lists(list, &walker, living);
        snapshot_update_plan(snapshot, &list->plan);
    }
    list->unsettled |= !whole;
}

struct expectations {
    struct memory_range ranges[2 * INTERPRETERS_PER_READ + 1];
    uint64_t expected[2 * INTERPRETERS_PER_READ + 1];
    uint64_t found[2 * INTERPRETERS_PER_READ + 1];
    size_t count;
};

static void expect(struct expectations *words, uint64_t address, uint64_t value)
{
    size_t i = words->count++;
    words->ranges[i] = (struct memory_range){address, sizeof value, &words->found[i], 0};
    words->expected[i] = value;
    words->found[i] = ~value;
}

bool python_threads_changed(const struct python_threads *list, const struct python_runtime *runtime)
{
    const struct python_layout *layout = &runtime->layout;
    struct expectations words;
    words.count = 0;
    expect(&words, runtime->address + layout->runtime_interpreters,
           list->interpreters.count ? list->interpreters.items[0].address : 0);
    for (size_t next = 0; words.count || next < list->interpreters.count; words.count = 0) {
        for (size_t i = 0; i < INTERPRETERS_PER_READ && next < list->interpreters.count; i++) {
            const struct python_interpreter *interpreter = &list->interpreters.items[next++];
            expect(&words, interpreter->address + layout->interpreter_threads,
                   interpreter->newest_state);
            if (interpreter->newest_state)
                expect(&words, interpreter->newest_state + layout->thread_ident,
                       interpreter->newest_ident);
        }
        memory_gather(runtime->memory, words.ranges, words.count);
        if (memcmp(words.expected, words.found, words.count * sizeof *words.found) != 0)
            return true;
    }
    return false;
}
