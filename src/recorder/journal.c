#include "recorder/journal.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "recorder/java.h"

enum {
    NOTE_LIMIT = 32,
    FEW_THREADS = 4,
    EAGER_NAME_LOOKS = 8, /* A thread gets its name just after it starts. */
};

void journal_init(struct journal *journal, struct tables *tables, struct sink sink,
                  struct journal_heading heading, uint64_t interval)
{
    *journal = (struct journal){tables, sink, heading, clock_now(), clock_wall(), interval};
}

void journal_deinit(struct journal *journal)
{
    map_deinit(&journal->notes);
}

void journal_event(struct journal *journal, uint64_t now, labels_id labels, const char *kind,
                   labels_id attributes)
{
    struct event event = {now - journal->start, labels, attributes,
                          tables_add_string(journal->tables, kind)};
    if (journal->sink.event)
        journal->sink.event(journal->sink.context, &event);
}

void journal_counter(struct journal *journal, uint64_t now, labels_id labels, const char *name,
                     uint64_t value)
{
    struct counter counter = {now - journal->start, (int64_t)value, labels,
                              tables_add_string(journal->tables, name)};
    if (journal->sink.counter)
        journal->sink.counter(journal->sink.context, &counter);
}

void journal_note(struct journal *journal, uint64_t now, const char *kind, const char *text)
{
    uint64_t hash = XXH3_64bits(text, strlen(text));
    if (map_get(&journal->notes, hash) || journal->notes.count == NOTE_LIMIT)
        return;
    map_set(&journal->notes, hash, 1);
    labels_id attributes = tables_add_label(journal->tables, 0, "kind", kind);
    journal_event(journal, now, journal->labels, EVENT_NOTE,
                  tables_add_label(journal->tables, attributes, "text", text));
}

void journal_outcome(struct journal *journal, uint64_t now, bool ended, int status, bool ran_out)
{
    struct tables *tables = journal->tables;
    status = ended && ran_out && status < 0 ? W_EXITCODE(0, SIGKILL) : status;
    bool known = ended && status >= 0;
    bool signaled = known && WIFSIGNALED(status);
    const char *unended = journal->code_outcome ? journal->code_outcome : "running";
    labels_id attributes =
        tables_add_label(tables, 0, "kind",
                         !ended                                               ? unended
                         : signaled && ran_out && WTERMSIG(status) == SIGKILL ? OUTCOME_OOM_KILLED
                         : signaled                                           ? "signaled"
                                                                              : "exited");
    if (known)
        attributes = tables_add_number_label(tables, attributes, signaled ? "signal" : "exit_code",
                                             signaled ? WTERMSIG(status) : WEXITSTATUS(status));
    journal_event(journal, now, journal->labels, EVENT_OUTCOME, attributes);
}

static void describe_subject(struct journal *journal, struct subject *subject)
{
    struct tables *tables = journal->tables;
    labels_id labels = journal->labels;
    for (size_t key = 0; key < IDENTITY_KEYS; key++) {
        const char *name = identity_label((enum identity_key)key);
        /* What the user has said goes first. */
        if (subject->identity.values[key] && !tables_label(tables, journal->labels, name))
            labels = tables_add_label(tables, labels, name, subject->identity.values[key]);
    }
    labels = tables_add_number_label(tables, labels, LABEL_PID, subject->process.pid);
    subject->journal.labels = tables_add_label(tables, labels, LABEL_PROCESS, subject->command);
    labels_id attributes = tables_add_number_label(tables, 0, "ppid", subject->parent);
    if (subject->state == SUBJECT_PYTHON) {
        SCOPED_FREE char *runtime = heap_format("python %s", subject->runtime.version);
        attributes = tables_add_label(tables, attributes, "runtime", runtime);
    } else if (subject->state == SUBJECT_JAVA) {
        SCOPED(buffer_deinit) struct buffer runtime = {0};
        java_add_runtime(subject, &runtime);
        attributes = tables_add_label(tables, attributes, "runtime", buffer_string(&runtime));
    }
    journal_event(journal, subject->journal.described_at, subject->journal.labels, EVENT_PROCESS,
                  attributes);
}

void journal_begin_segment(struct journal *journal, struct family *family)
{
    struct tables *tables = journal->tables;
    const struct journal_heading *heading = &journal->heading;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    journal->labels = tables_add_label(tables, 0, LABEL_HOST, host);
    for (size_t i = 0; i < heading->label_count; i++)
        journal->labels = tables_add_label(tables, journal->labels, heading->labels[i].key,
                                           heading->labels[i].value);

    SCOPED_FREE char *rate = heap_format("%.10g", heading->rate);
    labels_id attributes =
        tables_add_number_label(tables, 0, "unix_ns", (int64_t)journal->wall_start);
    attributes = tables_add_label(tables, attributes, "rate", rate);
    attributes = tables_add_label(tables, attributes, "engine", heading->engine);
    attributes = tables_add_label(tables, attributes, "sidelight", SIDELIGHT_VERSION);
    attributes = tables_add_number_label(tables, attributes, "waiting", heading->waiting);
    if (heading->unasked_native)
        attributes = tables_add_number_label(tables, attributes, "unasked_native", 1);
    attributes = tables_add_label(tables, attributes, "title", heading->title);
    journal_event(journal, journal->start, journal->labels, EVENT_START, attributes);

    VECTOR_EACH (subject, &family->subjects) {
        if ((*subject)->journal.described_at && (*subject)->state != SUBJECT_ENDED)
            describe_subject(journal, *subject);
        VECTOR_EACH (thread, &(*subject)->sampled)
            (*thread)->journal = (struct journal_thread){0};
    }
}

static void write_timed(struct journal *journal, struct journal_thread *thread)
{
    if (!thread->timed.count)
        return;
    thread->timed.labels = thread->labels;
    journal->sink.sample(journal->sink.context, &thread->timed);
    journal->kept += thread->timed.count;
    thread->timed.count = 0;
}

void journal_turn_sample(struct journal *journal, struct journal_thread *thread,
                         struct observation next, uint64_t now)
{
    write_timed(journal, thread);
    uint64_t count = journal->ticks - thread->first_tick;
    if (thread->open.kind == OBSERVED_STACK && count && !thread->is_ours) {
        struct sample sample = {.time = thread->first_time - journal->start,
                                .duration = journal->last_tick -
                                            MIN(thread->first_time, journal->last_tick),
                                .count = count,
                                .weight = count * journal->interval,
                                .labels = thread->labels,
                                .stack = thread->open.stack,
                                .metric = METRIC_TIME,
                                .flags = thread->open.flags};
        if (thread->open.wait)
            sample.labels =
                tables_add_label(journal->tables, sample.labels, LABEL_WAIT, thread->open.wait);
        journal->sink.sample(journal->sink.context, &sample);
        journal->kept += count;
    }
    thread->is_saved = next.kind == thread->open.kind && next.stack == thread->open.stack &&
                       next.flags == thread->open.flags && next.wait == thread->open.wait &&
                       (count || thread->is_saved);
    journal->open_count += (next.kind == OBSERVED_STACK) - (thread->open.kind == OBSERVED_STACK);
    thread->open = next;
    thread->first_tick = journal->ticks;
    thread->first_time = now;
}

static void label_thread(struct journal *journal, struct subject *subject,
                         struct subject_thread *thread, uint64_t now)
{
    struct tables *tables = journal->tables;
    SCOPED(buffer_deinit) struct buffer name = {0};
    bool named = subject_thread_name(subject, thread, &name);
    thread->journal.name_is_due = false;
    thread->journal.name_looks = named ? EAGER_NAME_LOOKS : thread->journal.name_looks + 1;
    /* A thread that is ending has lost its name, and is still the same thread. */
    if (!named && thread->journal.labels)
        return;

    char ident[24];
    snprintf(ident, sizeof ident, "%" PRIu64, thread->ident);
    labels_id labels =
        tables_add_number_label(tables, subject->journal.labels, LABEL_TID, thread->tid);
    if (thread->ident)
        labels = tables_add_label(tables, labels, LABEL_THREAD_ID, ident);
    if (named)
        labels = tables_add_label(tables, labels, LABEL_THREAD, buffer_string(&name));
    if (named && subject->state == SUBJECT_JAVA)
        labels = java_label_thread(tables, labels, buffer_string(&name));
    /* A first name goes to what is still open too. */
    if (labels != thread->journal.labels && thread->journal.is_named)
        journal_turn_sample(journal, &thread->journal, thread->journal.open, now);
    thread->journal.labels = labels;
    thread->journal.is_named |= named;
    /* It waits for as long as a Flyte task lasts, and would take half of the wall view. */
    thread->journal.is_ours = text_starts_with(buffer_string(&name), "sidelight-publisher");
}

static void take_observation(struct journal *journal, struct subject *subject,
                             struct subject_thread *thread, uint64_t now, bool cut)
{
    struct observation seen = thread->observation;
    struct observation open = thread->journal.open;
    journal->unwritten_losses[LOST_TORN] += seen.kind == OBSERVED_TORN;
    /* A thread with events may be gone, and its name with it, before we get their samples. */
    if (seen.kind == OBSERVED_STACK || thread->armed) {
        thread->journal.name_is_due = true;
        if (thread->journal.name_looks < EAGER_NAME_LOOKS || (cut && !thread->journal.is_named))
            label_thread(journal, subject, thread, now);
    }
    if (cut || seen.kind != open.kind || seen.stack != open.stack || seen.flags != open.flags ||
        seen.wait != open.wait)
        journal_turn_sample(journal, &thread->journal, seen, now);
}

static void write_event_sample(struct journal *journal, struct journal_thread *thread,
                               struct sample sample, const struct event_observation *seen)
{
    char name[EVENT_NAME_SIZE + 2];
    snprintf(name, sizeof name, "%s%s", seen->event->name, perf_event_modifier(seen->event->scope));
    sample.labels = tables_add_label(journal->tables, thread->labels, LABEL_EVENT, name);
    sample.metric = METRIC_EVENT;
    sample.weight = seen->weight;
    write_timed(journal, thread);
    journal->sink.sample(journal->sink.context, &sample);
    journal->kept++;
}

void journal_add_event(struct journal *journal, struct subject *subject,
                       struct subject_thread *thread, const struct event_observation *seen,
                       uint64_t now)
{
    struct journal_thread *own = &thread->journal;
    if (!own->labels)
        label_thread(journal, subject, thread, now);
    if (own->is_ours)
        return;
    /* A thread's samples are in order of time, so this parts the wait before from that after. */
    if (own->open.kind == OBSERVED_STACK && journal->ticks > own->first_tick)
        journal_turn_sample(journal, own, own->open, now);
    uint64_t earliest = MAX(own->last_event_time, journal->last_tick);
    own->last_event_time = MIN(MAX(seen->time, earliest), now);
    struct sample sample = {.time = own->last_event_time - journal->start,
                            .count = 1,
                            .weight = journal->interval,
                            .stack = seen->observation.stack,
                            .metric = METRIC_TIME,
                            .flags = seen->observation.flags};
    if (seen->event) {
        write_event_sample(journal, own, sample, seen);
        return;
    }
    struct sample *timed = &own->timed;
    if (timed->count && timed->stack == sample.stack && timed->flags == sample.flags &&
        sample.time - timed->time - timed->duration < journal->interval * 3 / 2) {
        timed->count++;
        timed->weight += sample.weight;
        timed->duration = sample.time - timed->time;
    } else {
        write_timed(journal, own);
        *timed = sample;
    }
}

void journal_peak(struct journal *journal, struct subject *subject, uint64_t now, uint64_t bytes)
{
    subject->journal.peak = bytes;
    journal_counter(journal, now, subject->journal.labels, COUNTER_PEAK_RSS, bytes);
}

static void count_subject(struct journal *journal, struct subject *subject, uint64_t now)
{
    uint64_t cpu_time = subject->threads.cpu_time;
    if (cpu_time == subject->journal.counted_cpu_time || !journal->sink.counter)
        return;
    subject->journal.counted_cpu_time = cpu_time;
    /* A process that began after us has used all of its time while we watched. */
    uint64_t before = subject->journal.was_there ? subject->first_cpu_time : 0;
    journal_counter(journal, now, subject->journal.labels, COUNTER_CPU,
                    cpu_time - MIN(before, cpu_time));
    int64_t kibibytes = 0;
    if (!proc_read_status(subject->process.directory, "status", "VmHWM", &kibibytes) ||
        (uint64_t)kibibytes == subject->journal.counted_peak)
        return;
    subject->journal.counted_peak = (uint64_t)kibibytes;
    journal_peak(journal, subject, now, (uint64_t)kibibytes * KIB);
}

static void count_losses(struct journal *journal, uint64_t now)
{
    static const char *const names[LOSS_REASONS] = {
        [LOST_LATE] = COUNTER_LOST_PREFIX "late",
        [LOST_TORN] = COUNTER_LOST_PREFIX "torn",
        [LOST_TASKS] = COUNTER_LOST_PREFIX "too_many_tasks",
        [LOST_RING_FULL] = COUNTER_LOST_PREFIX "ring_full",
        [LOST_UNJOINED] = COUNTER_LOST_PREFIX "unjoined",
        [LOST_TOO_DEEP] = COUNTER_LOST_PREFIX "too_deep",
    };
    for (size_t reason = 0; reason < LOSS_REASONS; reason++) {
        if (journal->unwritten_losses[reason])
            journal_counter(journal, now, journal->labels, names[reason],
                            journal->unwritten_losses[reason]);
        journal->lost += journal->unwritten_losses[reason];
        journal->unwritten_losses[reason] = 0;
    }
}

static void follow_subject(struct journal *journal, struct subject *subject, uint64_t now)
{
    VECTOR_EACH (thread, &subject->departed)
        journal_turn_sample(journal, &(*thread)->journal, (struct observation){OBSERVED_NOTHING},
                            now);
    if (subject->journal.descriptions == subject->descriptions)
        return;
    subject->journal.descriptions = subject->descriptions;
    if (!subject->journal.described_at)
        subject->journal.was_there = !journal->ticks && journal->heading.attached;
    if (subject->state != SUBJECT_ENDED || !subject->journal.described_at) {
        /* What came after its end would be a new process. */
        uint64_t exited_at = subject->journal.exited_at;
        subject->journal.described_at = exited_at ? MIN(now, exited_at - 1) : now;
        describe_subject(journal, subject);
    }
    if (subject->state == SUBJECT_REFUSED)
        journal_note(journal, now, "process_not_sampled", subject->problem.message);
    const char *text = NULL;
    const char *kind = subject->state == SUBJECT_JAVA ? java_note(subject, &text) : NULL;
    if (kind)
        journal_note(journal, now, kind, text);
    if (subject->state == SUBJECT_ENDED) {
        count_subject(journal, subject, now);
        journal_event(journal, now, subject->journal.labels, EVENT_PROCESS_END, 0);
    }
}

void journal_checkpoint(struct journal *journal, struct family *family, uint64_t now)
{
    uint64_t kept = journal->kept;
    bool takes_all = journal->open_count <= FEW_THREADS;
    VECTOR_EACH (subject, &family->subjects) {
        if (!(*subject)->journal.described_at || (*subject)->state == SUBJECT_ENDED)
            continue;
        VECTOR_EACH (item, &(*subject)->sampled) {
            struct journal_thread *thread = &(*item)->journal;
            write_timed(journal, thread);
            bool sleeps = !(thread->open.flags & (SAMPLE_RUNNING | SAMPLE_QUEUED));
            if (thread->open.kind == OBSERVED_STACK && (takes_all || !sleeps || !thread->is_saved))
                journal_turn_sample(journal, thread, thread->open, now);
        }
        count_subject(journal, *subject, journal->last_tick);
    }
    count_losses(journal, now);
    journal->resumes = true;
    /* A reader learns from the last record how far we got. */
    if (journal->kept == kept || now - journal->last_tick > MILLISECOND)
        journal_counter(journal, now, journal->labels, COUNTER_ALIVE, 1);
}

static void resume_samples(struct journal *journal, struct family *family, uint64_t now)
{
    VECTOR_EACH (subject, &family->subjects)
        VECTOR_EACH (thread, &(*subject)->sampled)
            if ((*thread)->journal.first_tick == journal->ticks)
                (*thread)->journal.first_time = now;
    journal->resumes = false;
}

void journal_repeat(struct journal *journal, struct family *family, uint64_t count)
{
    if (count && journal->resumes)
        resume_samples(journal, family, journal->last_tick + journal->interval);
    journal->ticks += count;
    journal->repeated = count;
}

void journal_tick(struct journal *journal, struct family *family, uint64_t now, uint64_t skipped,
                  enum journal_cut cut)
{
    uint64_t open_before = journal->open_count;
    /* Not before now, since the timers' samples of that time have had to come in first. */
    journal->last_tick = MIN(journal->last_tick + journal->repeated * journal->interval, now);
    journal->repeated = 0;
    if (journal->resumes)
        resume_samples(journal, family, now);
    VECTOR_EACH (item, &family->subjects) {
        struct subject *subject = *item;
        follow_subject(journal, subject, now);
        VECTOR_EACH (thread, &subject->due)
            take_observation(journal, subject, *thread, now, cut == CUT_DUE);
        for (size_t i = 0; cut == CUT_ALL && i < subject->sampled.count; i++) {
            struct subject_thread *thread = subject->sampled.items[i];
            if (thread->journal.name_is_due)
                label_thread(journal, subject, thread, now);
            journal_turn_sample(journal, &thread->journal, thread->journal.open, now);
        }
        if (cut != CUT_NONE && subject->state != SUBJECT_ENDED)
            count_subject(journal, subject, now);
    }
    journal->unwritten_losses[LOST_LATE] += skipped * MAX(open_before, journal->open_count);
    if (cut != CUT_NONE)
        count_losses(journal, now);
    if (cut == CUT_ALL)
        journal->written_ticks = journal->ticks;
    journal->ticks++;
    journal->last_tick = now;
}

void journal_end_segment(struct journal *journal, struct family *family, uint64_t now)
{
    VECTOR_EACH (subject, &family->subjects) {
        VECTOR_EACH (thread, &(*subject)->sampled) {
            if ((*thread)->journal.name_is_due && !(*thread)->journal.is_named)
                label_thread(journal, *subject, *thread, now);
            journal_turn_sample(journal, &(*thread)->journal,
                                (struct observation){OBSERVED_NOTHING}, now);
        }
        if ((*subject)->journal.described_at && (*subject)->state != SUBJECT_ENDED)
            count_subject(journal, *subject, now);
    }
    count_losses(journal, now);
    journal->written_ticks = journal->ticks;
}
