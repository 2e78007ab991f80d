#include "recorder/memory_samples.h"

#include <sched.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/text.h"
#include "memory/stack_text.h"

#define RUNNING_PRECEDENCE (100 * MILLISECOND)
#define TURN_ON_CPU (20 * MICROSECOND)

enum {
    TIMED_TOUCH_WEIGHT = 32, /* About the faults that a busy thread has around a tick's sample. */
};

/* A process's last stack is that of the thread that ran last, or else its first thread's. */
static void note_last(const struct budget *budget, const struct subject *subject,
                      const struct subject_thread *thread, struct observation seen, uint64_t now)
{
    struct holder *holder = subject->holder;
    const struct tables *tables = budget->growth.tables;
    bool is_running = seen.flags & SAMPLE_RUNNING;
    if (!is_running && thread->tid != holder->last_tid &&
        (thread->tid != holder->pid || now < holder->last_ran + RUNNING_PRECEDENCE) &&
        (holder->last.id || holder->last.text))
        return;
    stack_id stack = subject->state == SUBJECT_PYTHON ? stack_interpreted_part(tables, seen.stack)
                                                      : stack_without_kernel(tables, seen.stack);
    /* A process that is exiting has only a marker below the kernel's frames. */
    if (!stack || tables->frames.items[tables->stacks.items[stack].frame].kind == FRAME_MARKER)
        return;
    holder->last.id = stack;
    holder->last_tid = thread->tid;
    holder->last_ran = is_running ? now : holder->last_ran;
}

static bool is_writing_tmpfs(const struct holder *holder, uint64_t now)
{
    return holder->write_weight && !holder->maps_shmem &&
           now < holder->last_wrote + RUNNING_PRECEDENCE;
}

void memory_samples_take_timed(struct budget *budget, struct subject *subject,
                               struct subject_thread *thread, const struct event_observation *seen,
                               bool has_kernel_frames)
{
    struct holder *holder = subject->holder;
    stack_id stack = seen->observation.stack;
    bool is_fault = seen->event && strstr(seen->event->name, "faults");
    if (!holder || (seen->event && !is_fault))
        return;
    note_last(budget, subject, thread, seen->observation, seen->time);
    enum touching touching = TOUCHING_PAGES;
    if (!is_fault && has_kernel_frames)
        touching = growth_touching(&budget->growth, stack);
    else if (!is_fault && !thread->has_faulted && !is_writing_tmpfs(holder, seen->time))
        touching = TOUCHING_NOTHING;
    struct touch touch = {seen->time, stack, thread->journal.labels, TIMED_TOUCH_WEIGHT};
    if (touching == TOUCHING_TMPFS)
        growth_add_write(&budget->growth, holder, touch);
    else if (touching == TOUCHING_PAGES)
        growth_add_touch(&budget->growth, holder, touch);
    else if (thread->has_faulted)
        growth_add_bystander(&budget->growth, holder, stack);
}

/* Those between the look, just before the stack was copied, and now, just after. */
static uint64_t faults_around_sample(struct thread *thread)
{
    struct proc_stat stat;
    if (!thread_read_stat(thread, &stat))
        return 0;
    /* It has stood still for as long as we have had its CPU. */
    if (stat.faults == thread->stat.faults && stat.cpu == sched_getcpu()) {
        clock_sleep_until(clock_now() + TURN_ON_CPU);
        if (!thread_read_stat(thread, &stat))
            return 0;
    }
    return stat.faults - MIN(stat.faults, thread->stat.faults);
}

/*
 * No fault is seen around the sample of a thread that waits for a CPU, and few if its pages are
 * huge. Then it counts if the process has gained so much that the thread can have done little else.
 */
static void add_doubtful(struct budget *budget, struct holder *holder,
                         const struct subject_thread *thread, uint64_t new_faults, uint64_t now)
{
    const double slowest_touching = 4e8;  /* Bytes a second. */
    const double huge_gain = 256.0 * KIB; /* For each fault. */
    struct observation seen = thread->observation;
    growth_add_bystander(&budget->growth, holder, seen.stack);
    if (!(seen.flags & (SAMPLE_RUNNING | SAMPLE_QUEUED)))
        return;
    uint64_t ran =
        MAX(thread->capture.thread->new_runtime, 10 * MILLISECOND); /* It shows in steps. */
    double least = slowest_touching * clock_seconds(ran);
    if (seen.flags & SAMPLE_RUNNING)
        least = MAX(least, huge_gain * (double)new_faults);
    growth_add_touch(&budget->growth, holder,
                     (struct touch){now, seen.stack, thread->journal.labels, 1, (int64_t)least});
}

void memory_samples_take_due(struct budget *budget, struct subject *subject, uint64_t now)
{
    struct holder *holder = subject->holder;
    VECTOR_EACH (due, &subject->due) {
        struct subject_thread *thread = *due;
        struct observation seen = thread->observation;
        uint64_t faults = thread->capture.thread->stat.faults;
        uint64_t new_faults = faults - thread->faults;
        thread->has_faulted = new_faults;
        thread->faults = faults;
        if (seen.kind != OBSERVED_STACK)
            continue;
        note_last(budget, subject, thread, seen, now);
        bool is_running = seen.flags & SAMPLE_RUNNING;
        uint64_t weight = !is_running                     ? 0
                          : is_writing_tmpfs(holder, now) ? TIMED_TOUCH_WEIGHT
                          : thread->has_faulted || holder->uncharged >= (int64_t)MIB
                              ? faults_around_sample(thread->capture.thread)
                              : 0;
        if (weight)
            growth_add_touch(&budget->growth, holder,
                             (struct touch){now, seen.stack, thread->journal.labels,
                                            (uint32_t)MIN(weight, UINT16_MAX)});
        else if (thread->has_faulted)
            add_doubtful(budget, holder, thread, new_faults, now);
    }
}

enum part {
    PART_NONE,
    PART_AWAITS,
    PART_STARTS,
};

static bool is_in_subprocess(const struct tables *tables, stack_id stack)
{
    const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
    return strcmp(tables_string(tables, frame->short_file), "subprocess.py") == 0;
}

static enum part part_played(const struct tables *tables, struct observation seen)
{
    static const char *const starters[] = {"run", "call", "__init__", "_execute_child"};
    enum part part = seen.wait && text_starts_with(seen.wait, "wait") ? PART_AWAITS : PART_NONE;
    for (stack_id stack = seen.stack; stack; stack = tables->stacks.items[stack].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
        if (!is_in_subprocess(tables, stack))
            continue;
        for (size_t i = 0; i < ARRAY_LENGTH(starters); i++)
            if (text_ends_with(tables_string(tables, frame->name), starters[i]))
                return PART_STARTS;
        part = PART_AWAITS;
    }
    return part;
}

static stack_id caller_of_subprocess(const struct tables *tables, stack_id leaf)
{
    stack_id caller = leaf;
    for (stack_id stack = leaf; stack; stack = tables->stacks.items[stack].parent)
        if (is_in_subprocess(tables, stack))
            caller = tables->stacks.items[stack].parent;
    return stack_interpreted_part(tables, caller);
}

/* The kernel lists a thread's children in the order of their birth. */
static bool is_youngest(const struct thread *parent, pid_t pid)
{
    pid_list children = {0};
    bool is_listed = thread_children(parent, &children);
    bool is_last = !is_listed || (children.count && children.items[children.count - 1] == pid);
    VECTOR_DEINIT(&children);
    return is_last;
}

void memory_samples_find_origin(const struct family *family, const struct subject *child,
                                const struct tables *tables)
{
    const struct subject *parent = family_find_parent(family, child);
    struct holder *holder = child->holder;
    if (!parent || !parent->holder)
        return;
    if (parent->state != SUBJECT_PYTHON) {
        const char *inherited = kept_stack_text(&parent->holder->origin, tables);
        holder->origin.text = inherited ? heap_copy_string(inherited) : NULL;
        holder->is_awaited = parent->holder->is_awaited;
        return;
    }
    VECTOR_EACH (item, &parent->sampled) {
        const struct subject_thread *thread = *item;
        enum part part = thread->observation.kind == OBSERVED_STACK
                             ? part_played(tables, thread->observation)
                             : PART_NONE;
        if (part == PART_NONE || !is_youngest(thread->capture.thread, holder->pid))
            continue;
        holder->origin.id = caller_of_subprocess(tables, thread->observation.stack);
        holder->is_awaited = part == PART_AWAITS;
    }
}
