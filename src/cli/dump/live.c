#include <errno.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/dump/sources.h"
#include "cli/dump/tasks.h"
#include "cli/dump/watchdog.h"

enum {
    ROUNDS = 50 /* For a thread whose stack keeps changing under us. */
};

/* What we have of one thread. Its capture's context points here. */
struct sighting {
    struct dump *dump;
    dump_locals locals;
    bool complete;
    struct dump_thread thread;
};

struct live_dump {
    struct dump *dump;
    struct family family;
    struct engines engines;
    struct sampler sampler;
    VECTOR(struct sighting *) sightings;
};

static void live_dump_deinit(struct live_dump *live)
{
    sampler_deinit(&live->sampler);
    family_deinit(&live->family);
    engines_deinit(&live->engines);
    VECTOR_EACH (sighting, &live->sightings) {
        dump_locals_deinit(&(*sighting)->locals);
        dump_thread_deinit(&(*sighting)->thread);
        free(*sighting);
    }
    VECTOR_DEINIT(&live->sightings);
}

static void read_locals(struct capture *capture)
{
    struct sighting *sighting = capture->context;
    /* An engine that has yet to give its verdict goes on to prove that the thread stood still. */
    bool still = capture->result == CAPTURE_PENDING;
    dump_read_locals(sighting->dump, capture->runtime, &capture->stack, still, &sighting->locals);
    dump_watchdog_feed();
}

static struct sighting *sighting_of(struct live_dump *live, struct subject_thread *thread)
{
    if (!thread->capture.context) {
        struct sighting *sighting = heap_allocate(1, sizeof *sighting);
        sighting->dump = live->dump;
        VECTOR_PUSH(&live->sightings, sighting);
        thread->capture.context = sighting;
        thread->capture.after_copy = read_locals;
    }
    return thread->capture.context;
}

/* Makes just those threads due that we still lack. Returns whether there are any. */
static bool choose_due(struct live_dump *live, bool look_again)
{
    bool any = false;
    VECTOR_EACH (item, &live->family.subjects) {
        struct subject *subject = *item;
        dump_watchdog_feed();
        if (look_again ? subject->due.count : subject->state != SUBJECT_PYTHON)
            family_look_at(&live->family, subject, clock_now());
        subject->due.count = 0;
        VECTOR_EACH (thread, &subject->sampled)
            if (!sighting_of(live, *thread)->complete)
                VECTOR_PUSH(&subject->due, *thread);
        any |= subject->due.count > 0;
    }
    return any;
}

static struct dump_source source_of(struct live_dump *live, struct subject *subject,
                                    struct dump_process *process)
{
    return (struct dump_source){live->dump, process, &subject->runtime, subject->codes,
                                &subject->states};
}

/* Returns whether the thread is complete. */
static bool take_observation(struct live_dump *live, struct subject *subject,
                             struct subject_thread *thread)
{
    const struct capture *capture = &thread->capture;
    struct sighting *sighting = capture->context;
    sighting->thread.active = capture->activity != ACTIVITY_WAITING;
    if (thread->observation.kind == OBSERVED_TORN || capture->result == CAPTURE_STALE)
        return false;
    struct dump_source source = source_of(live, subject, NULL);
    if (capture->result == CAPTURE_AT_EVENT)
        source.codes = subject->copied_codes;
    dump_add_frames(&source, thread->observation.stack, &capture->stack, &sighting->locals,
                    &sighting->thread.frames);
    sighting->thread.holds_gil = capture->stack.holds_gil;
    sighting->thread.wait = thread->observation.wait;
    return sighting->complete = true;
}

static void observe(struct live_dump *live)
{
    bool complete = false;
    for (int round = 0; round < ROUNDS && !complete && choose_due(live, round > 0); round++) {
        sampler_observe(&live->sampler, &live->family, clock_now(), true);
        complete = true;
        VECTOR_EACH (subject, &live->family.subjects)
            VECTOR_EACH (thread, &(*subject)->due)
                complete &= take_observation(live, *subject, *thread);
    }
}

static void add_threads(struct live_dump *live, struct subject *subject,
                        const struct dump_source *source)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    VECTOR_EACH (item, &subject->sampled) {
        struct sighting *sighting = sighting_of(live, *item);
        struct dump_thread thread = sighting->thread;
        sighting->thread = (struct dump_thread){0};
        thread.tid = (*item)->tid;
        thread.ident = (*item)->ident;
        buffer_truncate(&name, 0);
        if (subject_thread_name(subject, *item, &name))
            thread.name = heap_copy_string(buffer_string(&name));
        if (!sighting->complete)
            dump_add_unreadable(live->dump, &thread.frames);
        VECTOR_PUSH(&source->process->threads, thread);
    }
}

/* A state has no thread of the kernel's if that has not started, has ended, or was not found. */
static void add_unowned_states(const struct dump_source *source)
{
    VECTOR_EACH (state, &source->states->threads) {
        if (state->tid || state->state.lent)
            continue;
        struct dump_thread thread = dump_walk_state(source, state);
        if (thread.frames.count)
            VECTOR_PUSH(&source->process->threads, thread);
        else
            dump_thread_deinit(&thread);
    }
}

static void add_process(struct live_dump *live, struct subject *subject)
{
    struct dump_process process = {.pid = subject->process.pid};
    process.command = heap_copy_string(subject->command);
    process.executable = process_link(&subject->process, "exe");
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++)
        if (subject->identity.values[key])
            process.labels = tables_add_label(&live->dump->tables, process.labels,
                                              identity_label(key), subject->identity.values[key]);
    bool is_python = subject->state == SUBJECT_PYTHON;
    process.version = is_python ? heap_copy_string(subject->runtime.version) : NULL;
    if (subject->state == SUBJECT_JAVA)
        process.java_version = heap_copy_string(subject->jvm ? subject->jvm->runtime.version : "");
    VECTOR_EACH (other, &live->family.subjects) {
        if ((*other)->process.pid == subject->parent && live->family.follows_children) {
            process.parent = subject->parent;
            process.parent_command = heap_copy_string((*other)->command);
        }
    }
    struct dump_source source = source_of(live, subject, &process);
    add_unowned_states(&source);
    add_threads(live, subject, &source);
    if (is_python)
        dump_add_tasks(&source);
    VECTOR_PUSH(&live->dump->processes, process);
}

static bool explain_nothing(const struct live_dump *live, pid_t pid, struct error *error)
{
    if (live->family.refusal.message[0]) {
        *error = live->family.refusal;
    } else if (family_has_ended(&live->family)) {
        error_set(error, "cannot dump process %d: it has just exited", pid);
        error->number = ESRCH;
    } else {
        error_set(error, "No python processes found in process %d or any of its subprocesses", pid);
        error_advise(error, "check the pid, or add --native for any program");
        error->number = ENOEXEC;
    }
    return false;
}

bool dump_live(struct dump *dump, const struct sampling *sampling, struct error *error)
{
    SCOPED(live_dump_deinit) struct live_dump live = {dump};
    family_init(&live.family, &dump->tables);
    live.family.follows_children =
        sampling->targets.subprocesses || sampling->targets.takes_workers;
    live.family.setting.reads_identities = dump->options.identities;
    if (!engines_choose(&live.engines, &sampling->recorder.wishes, error))
        return false;
    if (live.engines.native)
        live.family.setting.native = native_context_create(&dump->tables);
    sampler_init(&live.sampler, &live.engines, &dump->tables, true, 0);
    if (!sampling_attach(sampling, &live.family, error))
        return false;
    if (live.family.has_had_jvm)
        engines_serve_jvms(&live.engines, &sampling->recorder.wishes);
    if (live.engines.shortfall.message[0])
        dump_warn(dump, &live.engines.shortfall);

    observe(&live);
    const char *obstacle =
        live.engines.events ? live.sampler.events.arming.obstacle : live.sampler.fallback_reason;
    if (obstacle && (live.engines.native || live.family.has_had_jvm)) {
        error_set(error, "running threads lack their native frames, because %s", obstacle);
        dump_warn(dump, error);
    }
    VECTOR_EACH (subject, &live.family.subjects) {
        dump_watchdog_feed();
        if (subject_is_ready(*subject))
            add_process(&live, *subject);
        if ((*subject)->state == SUBJECT_REFUSED ||
            ((*subject)->state == SUBJECT_JAVA && !(*subject)->jvm))
            dump_warn(dump, &(*subject)->problem);
    }
    return dump->processes.count ||
           explain_nothing(&live, sampling->targets.found.items[0].pid, error);
}
