/*
 * Each thread cuts the bytes that it allocates into intervals, and samples one byte of each at
 * random. An allocation stands for an interval for each sampled byte in it, so sums have no bias,
 * and scatter less than under independent draws. One that fills an interval stands for itself.
 */
#include "alloc/tracker.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "alloc/images.h"
#include "alloc/native_stack.h"
#include "alloc/pages.h"
#include "alloc/python.h"
#include "alloc/ring.h"
#include "alloc/waiting.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum {
    IDLE_BUDGET = 4096 /* While we are off, a thread asks again after so many bytes. */
};

_Thread_local struct tracker_thread this_thread;
uint64_t tracker_budget_mask = UINT64_MAX;

/* The kernel zeroes it in a child, even after a fork that runs no handlers. */
static struct own {
    struct lock lock;
    bool is_attached;
} * own;

static atomic_bool is_on;
static atomic_bool awaits_python; /* Its objects are wanted, and it has yet to start. */
static atomic_uint epoch;         /* Rises with each ring. */
static atomic_uint_least64_t unreported_losses;
static const struct tracker_thread *last_thread;
static pid_t last_tid;
static bool has_ended;

static void set_budget_mask(void)
{
    tracker_budget_mask = is_on && (!ring_settings.interval || awaits_python) ? 0 : UINT64_MAX;
}

static void turn_off(void)
{
    is_on = false;
    set_budget_mask();
    tracked_reset(false);
    if (own->is_attached)
        ring_close();
    own->is_attached = false;
}

static int attach(void)
{
    int failure = ring_open();
    own->is_attached = !failure;
    epoch++;
    last_thread = NULL;
    has_ended = false;
    unreported_losses = 0;
    tracked_reset(!ring_settings.interval);
    pages_forget(0, UINT64_MAX);
    python_stack_reset();
    native_stack_reset();
    if (failure)
        turn_off();
    return failure;
}

INLINE bool take_lock(void)
{
    if (this_thread.is_busy)
        return false;
    this_thread.is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return this_thread.is_busy = lock_take(&own->lock);
}

INLINE void release_lock(void)
{
    lock_release(&own->lock);
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.is_busy = false;
}

INLINE void leave(bool was_written)
{
    if (!LIKELY(was_written && !unreported_losses))
        ring.header->lost += !was_written + atomic_exchange(&unreported_losses, 0);
    ring_publish();
    if (ring.is_abandoned)
        turn_off();
    release_lock();
}

/* On success, call `leave`. Finalisation frees the very globals that a search for leaks is after.
 */
INLINE bool enter(void)
{
    if (!take_lock()) {
        unreported_losses++;
        return false;
    }
    if (!is_on || (!own->is_attached && attach() != 0)) {
        release_lock();
        return false;
    }
    if (LIKELY(!python_is_finalizing())) {
        has_ended = false;
        return true;
    }
    if (!has_ended && ring_reserve(1, true)) {
        ring_begin(ALLOC_END, 0);
        has_ended = true;
    }
    leave(true);
    return false;
}

static uint64_t random_offset(struct tracker_thread *thread, uint64_t interval)
{
    thread->random += 0xa0761d6478bd642fU;
    unsigned __int128 wide =
        (unsigned __int128)thread->random * (thread->random ^ 0xe7037ed1a0b428dbU);
    return (uint64_t)((unsigned __int128)((uint64_t)(wide >> 64) ^ (uint64_t)wide) * interval >>
                      64);
}

static void set_distance(struct tracker_thread *thread, uint64_t distance)
{
    thread->budget = MIN(distance, ring_settings.interval);
    thread->beyond_budget = distance - thread->budget;
}

static void renew_thread(struct tracker_thread *thread)
{
    thread->epoch = epoch;
    thread->tid = (pid_t)syscall(SYS_gettid);
    thread->random = waiting_now() * 0x9e3779b97f4a7c15U + (uint64_t)thread->tid;
    uint64_t offset = random_offset(thread, ring_settings.interval);
    thread->beyond_sample = ring_settings.interval - offset;
    set_distance(thread, offset);
}

static uint64_t count_hits(struct tracker_thread *thread, size_t size)
{
    uint64_t hits = 0;
    uint64_t distance = thread->budget + thread->beyond_budget;
    for (; distance < size; hits++) {
        uint64_t offset = random_offset(thread, ring_settings.interval);
        distance += thread->beyond_sample + offset;
        thread->beyond_sample = ring_settings.interval - offset;
    }
    set_distance(thread, distance - size);
    return hits;
}

static bool write_thread(uint64_t state)
{
    static uint64_t last_state;
    if (this_thread.epoch != epoch)
        renew_thread(&this_thread);
    if (last_thread == &this_thread && last_tid == this_thread.tid && last_state == state)
        return true;
    if (!ring_reserve(3, false))
        return false;
    ring_begin(ALLOC_THREAD, (uint64_t)this_thread.tid);
    ring_put((uint64_t)pthread_self());
    ring_put(python_interpreter_of(state));
    last_thread = &this_thread;
    last_tid = this_thread.tid;
    last_state = state;
    return true;
}

/*
 * Call it before taking the lock. From 3.15 a shared libpython asks the loader, which may allocate,
 * free, and take a lock of its own.
 */
INLINE uint64_t find_thread_state(void)
{
    this_thread.nesting++;
    uint64_t state = python_thread_state();
    this_thread.nesting--;
    return state;
}

static bool write_allocation(uint64_t state, uint64_t address, uint64_t size, uint64_t hits,
                             enum alloc_kind kind)
{
    bool needs_tracking = ring_settings.interval || kind >= ALLOC_MMAP;
    if (!write_thread(state) || !python_stack_write(state) ||
        (ring_settings.native && !native_stack_write()) || !ring_reserve(2, false) ||
        (needs_tracking && !tracked_add(address)))
        return false;
    ring_begin(kind, address);
    ring_put(size | hits << ALLOC_HITS_SHIFT);
    this_thread.recent[1] = this_thread.recent[0];
    this_thread.recent[0].address = address;
    this_thread.recent[0].number = this_thread.allocations;
    return true;
}

static bool is_temporary(uint64_t address)
{
    for (size_t i = 0; i < ARRAY_LENGTH(this_thread.recent); i++)
        if (this_thread.recent[i].address == address)
            return this_thread.allocations - this_thread.recent[i].number <= 1;
    return false;
}

/* Python resets its allocators as it starts, and has done so once it has a thread. */
static void await_python(void)
{
    if (!find_thread_state() || !atomic_exchange(&awaits_python, false))
        return;
    python_objects_hook();
    set_budget_mask();
}

void *tracker_allocate(void *block, size_t size, enum alloc_kind kind)
{
    struct tracker_thread *thread = &this_thread;
    if (thread->nesting || !block)
        return block;
    if (!is_on) {
        thread->budget = IDLE_BUDGET;
        return block;
    }
    int number = errno;
    if (awaits_python)
        await_python();
    if (thread->epoch != epoch)
        renew_thread(thread);
    thread->allocations++;
    bool is_sampled = size < ring_settings.interval;
    uint64_t hits = is_sampled ? count_hits(thread, size) : 0;
    if (hits || !is_sampled) {
        uint64_t state = find_thread_state();
        if (enter())
            leave(write_allocation(state, (uint64_t)block, size, hits, kind));
    }
    errno = number;
    return block;
}

void tracker_free(void *block)
{
    uint64_t address = (uint64_t)block;
    int number = errno;
    if (address && is_on && enter()) {
        bool is_wanted = !ring_settings.interval || tracked_remove(address);
        bool is_written = is_wanted && ring_reserve(1, true);
        if (is_written)
            ring_begin(is_temporary(address) ? ALLOC_FREE_TEMPORARY : ALLOC_FREE, address);
        leave(is_written || !is_wanted);
    }
    errno = number;
}

static bool write_unmap(uint64_t address, uint64_t length)
{
    length += -length & ((uint64_t)getpagesize() - 1);
    pages_forget(address, length);
    tracked_remove(address);
    if (!ring_reserve(2, true))
        return false;
    ring_begin(is_temporary(address) ? ALLOC_UNMAP_TEMPORARY : ALLOC_UNMAP, address);
    ring_put(length);
    return true;
}

static bool write_map(uint64_t state, uint64_t address, uint64_t length, enum alloc_kind kind)
{
    this_thread.allocations++;
    return write_allocation(state, address, length, 0, kind);
}

void tracker_map(void *address, size_t length, bool is_counted, bool replaces)
{
    if (!is_on)
        return;
    int number = errno;
    /* Until we see Python's objects, this is the arena that they will come from. */
    is_counted &= !this_thread.nesting && !awaits_python;
    if (awaits_python && !this_thread.nesting)
        await_python();
    uint64_t state = is_counted ? find_thread_state() : 0;
    if ((is_counted || replaces || tracked_may_have(address)) && enter()) {
        tracked_remove((uint64_t)address);
        leave((!replaces || write_unmap((uint64_t)address, length)) &&
              (!is_counted || write_map(state, (uint64_t)address, length, ALLOC_MMAP)));
    }
    errno = number;
}

void tracker_unmap(void *address, size_t length)
{
    int number = errno;
    if (is_on && !((uint64_t)address & ((uint64_t)getpagesize() - 1)) && enter())
        leave(write_unmap((uint64_t)address, length));
    errno = number;
}

void *tracker_remap(void *(*remap)(void *, size_t, size_t, int, ...), void *address, size_t length,
                    size_t new_length, int flags, void *new_address)
{
    int number = errno;
    /* An allocator that is at work could not serve the loader. */
    uint64_t state = is_on && !this_thread.nesting ? find_thread_state() : 0;
    bool has_entered = is_on && enter();
    errno = number;
    void *moved = remap(address, length, new_length, flags, new_address);
    if (!has_entered)
        return moved;
    number = errno;
    /* Only a mapping that we have counted is known to be anonymous. */
    bool is_counted = moved != MAP_FAILED && tracked_remove((uint64_t)address);
    leave(moved == MAP_FAILED ||
          (write_unmap((uint64_t)address, length) &&
           (!(flags & MREMAP_FIXED) || write_unmap((uint64_t)moved, new_length)) &&
           (!is_counted || write_map(state, (uint64_t)moved, new_length, ALLOC_MREMAP))));
    errno = number;
    return moved;
}

/* Older handlers run between these, and on an old kernel would write to the parent's ring. */
static _Thread_local bool was_busy_at_fork;

static void before_fork(void)
{
    was_busy_at_fork = this_thread.is_busy;
    this_thread.is_busy = true;
}

static void after_fork_in_parent(void)
{
    this_thread.is_busy = was_busy_at_fork;
}

static void after_fork_in_child(void)
{
    int number = errno;
    ring_disown(was_busy_at_fork);
    *own = (struct own){0};
    epoch++;
    this_thread.budget = 0;
    this_thread.is_busy = was_busy_at_fork;
    errno = number;
}

static bool prepare_for_forks(void)
{
    typedef int registration(void (*)(void), void (*)(void), void (*)(void), void *);
    own = pages_allocate(sizeof *own);
    if (!own)
        return false;
    syscall(SYS_madvise, own, sizeof *own, MADV_WIPEONFORK);
    /* glibc's pthread_atfork is a stub in each program, and musl has only that name. */
    registration *at_fork = images_find("__register_atfork");
    at_fork = at_fork ? at_fork : images_find("pthread_atfork");
    if (at_fork)
        at_fork(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
    return true;
}

void tracker_seek_python(void)
{
    if (!is_on || !python_find())
        return;
    /* Without the GIL, objects of every size come from mimalloc, and none from malloc. */
    awaits_python = ring_settings.python_objects || python_is_free_threaded();
    set_budget_mask();
    await_python();
}

int tracker_start(const char *folder)
{
    if (is_on && ring_has_recorder())
        return EALREADY;
    if (!own && !prepare_for_forks())
        return ENOMEM;
    if (!take_lock())
        return EBUSY;
    turn_off();
    int failure = ring_choose_folder(folder);
    failure = failure ? failure : attach();
    is_on = !failure;
    set_budget_mask();
    this_thread.budget = 0;
    release_lock();
    tracker_seek_python();
    return failure;
}

void tracker_stop(void)
{
    if (!own || !take_lock())
        return;
    turn_off();
    awaits_python = false;
    release_lock();
    python_objects_unhook();
}

bool tracker_is_on(void)
{
    return is_on;
}

void tracker_note_exec(bool begins)
{
    /* The child of a vfork has its parent's ring. */
    if (is_on && take_lock()) {
        if (own->is_attached && ring.header->pid == syscall(SYS_getpid))
            ring.header->executing = begins;
        release_lock();
    }
}
