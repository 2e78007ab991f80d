#include "recorder/subject.h"

#include <errno.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "recorder/java.h"
#include "recorder/tasks.h"
#include "recorder/waits.h"
#include "target/command_line.h"
#include "target/root_files.h"

/* What has not happened yet is tried again after this part of the time that we have waited. */
#define BACKOFF_DIVISOR 8
#define LONGEST_BACKOFF (2 * SECOND)

/* A state is reused for this part of the time that it has held, so few samples get a wrong one. */
#define REUSE_DIVISOR 64
#define LONGEST_REUSE (500 * MICROSECOND)

static uint64_t backoff(uint64_t since, uint64_t now)
{
    return now + MIN((now - since) / BACKOFF_DIVISOR, LONGEST_BACKOFF);
}

static void set_state(struct subject *subject, enum subject_state state)
{
    subject->descriptions += state != subject->state && state != SUBJECT_STARTING;
    subject->state = state;
}

/* A program belongs to the job of the one that it replaced, unless it says otherwise. */
static void describe(struct subject *subject, bool is_new_program)
{
    /* In the middle of an exec or an exit, the command line is empty. */
    SCOPED_FREE char *command = command_line_of(&subject->process, false);
    if (subject->command &&
        (!*command || (!is_new_program && strcmp(command, subject->command) == 0)))
        return;
    free(subject->command);
    subject->has_only_name = !*command;
    subject->command =
        *command ? heap_copy_string(command) : command_line_of(&subject->process, true);
    subject->descriptions++;
    if (!subject->setting->reads_identities)
        return;
    SCOPED(identity_deinit) struct identity earlier = subject->identity;
    subject->identity = (struct identity){0};
    identity_read(&subject->identity, &subject->process);
    identity_inherit(&subject->identity, &earlier);
}

static void begin_program(struct subject *subject, uint64_t now)
{
    describe(subject, true);
    subject->state = SUBJECT_SEARCHING;
    subject->process.mark_address = 0;
    subject->program_began = subject->probe_due = now;
    subject->moved_since_probe = subject->must_bind = true;
}

struct subject *subject_create(pid_t pid, const struct subject_setting *setting,
                               struct error *error)
{
    struct subject *subject = heap_allocate(1, sizeof *subject);
    subject->setting = setting;
    subject->space.process = &subject->process;
    threads_init(&subject->threads, &subject->process);
    if (!process_init(&subject->process, pid, error)) {
        subject_destroy(subject);
        return NULL;
    }
    struct proc_stat stat = {0};
    proc_read_stat(subject->process.directory, "stat", &stat);
    subject->parent = stat.parent;
    begin_program(subject, clock_now());
    return subject;
}

static void free_departed(struct subject *subject)
{
    VECTOR_EACH (thread, &subject->departed) {
        capture_deinit(&(*thread)->capture);
        python_memo_deinit(&(*thread)->memo);
        free(*thread);
    }
    subject->departed.count = 0;
}

static void depart(struct subject *subject, struct subject_thread *thread)
{
    thread->capture.thread->user = NULL;
    thread->capture.thread = NULL;
    VECTOR_PUSH(&subject->departed, thread);
}

static void leave_program(struct subject *subject)
{
    VECTOR_EACH (thread, &subject->sampled)
        depart(subject, *thread);
    subject->sampled.count = subject->due.count = 0;
    python_threads_deinit(&subject->states);
    python_thread_names_deinit(&subject->names);
    subject->names = (struct python_thread_names){0};
    python_codes_destroy(subject->codes);
    python_codes_destroy(subject->copied_codes);
    subject->codes = subject->copied_codes = NULL;
    jvm_destroy(subject->jvm);
    subject->jvm = NULL;
    address_space_deinit(&subject->space);
}

void subject_destroy(struct subject *subject)
{
    if (!subject)
        return;
    subject_tasks_destroy(subject->tasks);
    subject_limits_destroy(subject->limits);
    leave_program(subject);
    free_departed(subject);
    VECTOR_DEINIT(&subject->sampled);
    VECTOR_DEINIT(&subject->due);
    VECTOR_DEINIT(&subject->departed);
    threads_deinit(&subject->threads);
    process_deinit(&subject->process);
    identity_deinit(&subject->identity);
    free(subject->command);
    free(subject);
}

static bool has_file(const void *process, const char *path)
{
    return root_has_file(process, path);
}

static enum subject_state find_runtime(struct subject *subject)
{
    struct process *process = &subject->process;
    if (!process->mark_address) {
        bool opened = process_open_memory(process, &subject->problem);
        describe(subject, false);
        if (!opened) {
            int cause = subject->problem.number;
            return cause == ESRCH   ? SUBJECT_ENDED
                   : cause == EPERM ? SUBJECT_REFUSED
                                    : SUBJECT_SEARCHING;
        }
    }
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    SCOPED_FREE char *executable = process_link(process, "exe");
    process_mappings(process, &mappings);
    switch (python_runtime_find(&subject->runtime, &process->memory, &mappings, executable,
                                &subject->problem)) {
    case PYTHON_FOUND:
        return SUBJECT_PYTHON;
    case PYTHON_STARTING:
        return SUBJECT_STARTING;
    case PYTHON_UNSUPPORTED:
        error_wrap(&subject->problem, "cannot profile process %d", process->pid);
        return SUBJECT_REFUSED;
    case PYTHON_ABSENT:
        break;
    }
    return java_find(subject, &mappings);
}

/* Any process may yet load Python, but only by running. */
static void probe(struct subject *subject, uint64_t now)
{
    if (!subject->moved_since_probe || now < subject->probe_due)
        return;
    subject->moved_since_probe = false;
    subject->probe_due = backoff(subject->program_began, now);
    set_state(subject, find_runtime(subject));
    if (subject->state == SUBJECT_REFUSED || subject->state == SUBJECT_ENDED)
        leave_program(subject);
    /* What was seen while it started had no Java frames. */
    subject->must_bind |= subject->state == SUBJECT_JAVA;
    if (subject->state == SUBJECT_JAVA)
        subject_forget_names(subject);
    if (subject->state != SUBJECT_PYTHON)
        return;
    const struct subject_setting *setting = subject->setting;
    struct python_files files = {&subject->process, has_file};
    subject->codes = python_codes_create(&subject->runtime, setting->tables, files);
    subject->copied_codes = python_codes_create(&subject->runtime, setting->tables, files);
    subject->must_bind = true;
}

static bool has_thread(const void *threads, pid_t tid)
{
    return threads_find(threads, tid);
}

static struct subject_thread *bind_thread(struct subject *subject, struct thread *owner)
{
    struct subject_thread *thread = owner->user;
    if (!thread) {
        owner->user = thread = heap_allocate(1, sizeof *thread);
        thread->capture.thread = owner;
        thread->capture.runtime = &subject->runtime;
        thread->tid = owner->tid;
        subject_retry(subject, thread, false);
    }
    if (!thread->is_bound)
        VECTOR_PUSH(&subject->sampled, thread);
    thread->is_bound = true;
    return thread;
}

/* They go in front, where the newest are. */
static void bind_other_threads(struct subject *subject)
{
    subject_thread_list python = subject->sampled;
    subject->sampled = (subject_thread_list){0};
    for (size_t i = subject->threads.all.count; i-- > 0;)
        if (!subject->threads.all.items[i]->gone)
            bind_thread(subject, subject->threads.all.items[i]);
    VECTOR_EACH (thread, &python)
        VECTOR_PUSH(&subject->sampled, *thread);
    VECTOR_DEINIT(&python);
}

static void add_state(struct subject *subject, struct thread *owner,
                      const struct python_thread_state *state)
{
    struct subject_thread *thread = bind_thread(subject, owner);
    VECTOR_PUSH(&thread->capture.states, *state);
    thread->ident = state->ident;
    thread->interpreter = state->interpreter;
}

/* A state that may be lent is offered to every thread; the walker sees which one has it. */
static void offer_lent_states(struct subject *subject)
{
    for (size_t i = subject->states.threads.count; i-- > 0;) {
        const struct python_thread *lent = &subject->states.threads.items[i];
        for (size_t t = 0; lent->state.lent && t < subject->sampled.count; t++) {
            struct capture *capture = &subject->sampled.items[t]->capture;
            if (capture->thread->inner_tid == lent->tid)
                continue;
            VECTOR_PUSH(&capture->states, lent->state);
            memmove(capture->states.items + 1, capture->states.items,
                    (capture->states.count - 1) * sizeof lent->state);
            capture->states.items[0] = lent->state;
        }
    }
}

/* Matches the interpreter's thread states with the kernel's threads. */
static void bind_threads(struct subject *subject, uint64_t now)
{
    subject_thread_list earlier = subject->sampled;
    subject->sampled = (subject_thread_list){0};
    VECTOR_EACH (thread, &earlier) {
        (*thread)->capture.states.count = 0;
        (*thread)->is_bound = false;
    }
    if (subject->state == SUBJECT_PYTHON)
        python_threads_read(&subject->states, &subject->runtime,
                            (struct python_tid_set){&subject->threads, has_thread},
                            subject->setting->scratch);
    VECTOR_EACH (state, &subject->states.threads) {
        struct thread *owner = threads_find(&subject->threads, state->tid);
        if (owner)
            add_state(subject, owner, &state->state);
    }
    offer_lent_states(subject);
    if (subject->setting->native || subject->state == SUBJECT_JAVA)
        bind_other_threads(subject);
    VECTOR_EACH (thread, &earlier)
        if (!(*thread)->is_bound)
            depart(subject, *thread);
    VECTOR_DEINIT(&earlier);

    subject->bound_changes = subject->threads.changes;
    subject->must_bind = false;
    subject->bind_due = backoff(subject->unsettled_since, now);
}

static void keep_threads_bound(struct subject *subject, uint64_t now)
{
    bool changed =
        subject->must_bind || (subject->moved && subject->state == SUBJECT_PYTHON &&
                               python_threads_changed(&subject->states, &subject->runtime));
    bool retry = subject->states.unsettled && subject->moved && now >= subject->bind_due;
    if (changed || retry)
        threads_relist(&subject->threads, now);
    if (changed || subject->threads.changes != subject->bound_changes)
        subject->unsettled_since = now;
    else if (!retry)
        return;
    bind_threads(subject, now);
}

static void list_due_threads(struct subject *subject)
{
    subject->due.count = 0;
    VECTOR_EACH (watched, &subject->threads.watched) {
        struct subject_thread *thread = (*watched)->user;
        if (thread && (*watched)->moved) {
            VECTOR_PUSH(&subject->due, thread);
            thread->outdated = false;
        }
    }
    if (!subject->any_outdated)
        return;
    VECTOR_EACH (thread, &subject->sampled) {
        if ((*thread)->outdated)
            VECTOR_PUSH(&subject->due, *thread);
        (*thread)->outdated = false;
    }
    subject->any_outdated = false;
}

/*
 * Its memory and its clock go by the pid, and one that takes that over may be a fork of the same
 * parent, with the same mark. Its threads then end or its clock goes back, which is `suspect`.
 */
static void notice_exec_or_end(struct subject *subject, bool suspect, uint64_t now)
{
    struct process *process = &subject->process;
    enum process_change change = process->mark_address ? process_check(process) : PROCESS_UNCHANGED;
    if ((suspect || !process->mark_address) && !process_is_alive(process))
        change = PROCESS_ENDED;
    if (change == PROCESS_UNCHANGED)
        return;
    leave_program(subject);
    if (change == PROCESS_ENDED)
        set_state(subject, SUBJECT_ENDED);
    else if (change == PROCESS_ENDING)
        subject->state = SUBJECT_SEARCHING; /* It is still the program that was described. */
    else
        begin_program(subject, now);
}

static bool has_runtime(const struct subject *subject)
{
    return subject->state == SUBJECT_PYTHON || subject->state == SUBJECT_JAVA;
}

struct native_context *subject_native(const struct subject *subject)
{
    const struct subject_setting *setting = subject->setting;
    return setting->native || subject->state != SUBJECT_JAVA ? setting->native : setting->for_jvms;
}

bool subject_is_ready(const struct subject *subject)
{
    bool is_open = subject->process.mark_address && subject->state <= SUBJECT_STARTING;
    return has_runtime(subject) || (subject->setting->native && is_open);
}

void subject_look(struct subject *subject, uint64_t now)
{
    free_departed(subject);
    if (subject->state == SUBJECT_ENDED || (now < subject->look_due && !subject->any_outdated))
        return;
    subject->doze.is_on &= !subject->any_outdated;
    if (doze_continues(&subject->doze, &subject->threads, now)) {
        subject->moved = false;
        subject->due.count = 0;
        return;
    }
    bool first = !subject->threads.all.count;
    uint64_t cpu_time = subject->threads.cpu_time;
    uint64_t changes = subject->threads.changes;
    subject->moved = threads_look(&subject->threads, now);
    if (first)
        subject->first_cpu_time = subject->threads.cpu_time;
    subject->moved_since_probe |= subject->moved;
    if (subject->moved)
        notice_exec_or_end(
            subject, subject->threads.changes != changes || subject->threads.cpu_time < cpu_time,
            now);
    if (subject->state == SUBJECT_ENDED && !proc_read_start_time(subject->process.directory))
        subject->threads.cpu_time = cpu_time;
    if (!has_runtime(subject) && subject->state != SUBJECT_ENDED)
        probe(subject, now);
    if (!subject_is_ready(subject))
        return;

    keep_threads_bound(subject, now);
    list_due_threads(subject);
    if (subject->setting->may_reuse_looks)
        subject->look_due =
            now + MIN((now - subject->threads.steady_since) / REUSE_DIVISOR, LONGEST_REUSE);
}

void subject_retry(struct subject *subject, struct subject_thread *thread, bool stale)
{
    thread->outdated = subject->any_outdated = true;
    subject->must_bind |= stale;
}

bool subject_thread_name(struct subject *subject, struct subject_thread *thread,
                         struct buffer *name)
{
    if (subject->state == SUBJECT_JAVA)
        return java_thread_name(subject, thread, name);
    if (!thread->capture.states.count)
        return thread_read_name(thread->capture.thread, name);
    if (python_thread_name(&subject->names, &subject->runtime, thread->interpreter, thread->ident,
                           name))
        return true;
    if (thread->tid == subject->process.pid)
        buffer_add_string(name, "MainThread");
    return thread->tid == subject->process.pid;
}

struct join subject_unwind(struct subject *subject, const struct native_copy *copy,
                           bool shows_plumbing)
{
    struct native_context *context = subject_native(subject);
    return (struct join){context, &subject->space, native_unwind(context, &subject->space, copy),
                         subject->state == SUBJECT_PYTHON ? &subject->runtime : NULL,
                         shows_plumbing};
}

void subject_forget_names(struct subject *subject)
{
    if (subject->codes) {
        python_codes_clear(subject->codes);
        python_codes_clear(subject->copied_codes);
    }
    if (subject->jvm)
        jvm_code_cache_forget_names(subject->jvm->code);
    VECTOR_EACH (thread, &subject->sampled)
        subject_retry(subject, *thread, false);
}
