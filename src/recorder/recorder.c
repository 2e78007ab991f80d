#include "recorder/recorder.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "capture/scheduling.h"
#include "recorder/sampler_pace.h"
#include "recorder/ticker.h"

/* What our sudden death can cost: this much of the running threads, and of the sleeping ones. */
#define FLUSH_INTERVAL (200 * MILLISECOND)
#define SLEEPER_FLUSH_INTERVAL SECOND

/* The same with `keeps_current`. It leaves room for a late tick within 50 ms. */
#define LONGEST_LAG (35 * MILLISECOND)

/* A tick that stands for several comes within this, which is not worth waking up before. */
#define LONGEST_SILENCE (40 * MILLISECOND)

/* Shorter than any kernel's default, so that we tick on time on a busy machine. */
#define RECORDER_SLICE (500 * MICROSECOND)

/* A sleep takes longer than this to come back from. */
#define SHORTEST_SLEEP (5 * MICROSECOND)

/* The tables are emptied at this size, which keeps our memory flat. */
#define SEGMENT_SIZE (2 * MIB)

/* Every allocation of a few large imports takes more, and each segment repeats most of the names.
 */
#define EXACT_SEGMENT_SIZE (8 * MIB)

static size_t segment_size(const struct recorder_options *options)
{
    return allocation_wishes_are_exact(options->allocations) ? EXACT_SEGMENT_SIZE : SEGMENT_SIZE;
}

bool recorder_init(struct recorder *recorder, const struct recorder_options *options,
                   struct error *error)
{
    *recorder = (struct recorder){.options = *options, .segment_limit = segment_size(options)};
    tables_init(&recorder->tables);
    family_init(&recorder->family, &recorder->tables);
    recorder->family.follows_children = options->subprocesses;
    recorder->family.setting.reads_identities = true;
    if (!engines_choose(&recorder->engines, &options->wishes, error))
        return false;
    recorder->options.heading.engine = engine_name(recorder->engines.main);
    recorder->options.heading.unasked_native = recorder->engines.native && !options->wishes.native;
    if (recorder->engines.native)
        recorder->family.setting.native = native_context_create(&recorder->tables);
    if (recorder->options.heading.unasked_native)
        native_context_skip_dwarf(recorder->family.setting.native);
    recorder->family.setting.may_reuse_looks = recorder->engines.main == ENGINE_READ;
    return true;
}

void recorder_deinit(struct recorder *recorder)
{
    lineage_deinit(&recorder->lineage);
    memory_watch_deinit(&recorder->memory);
    allocations_deinit(&recorder->allocations);
    sources_deinit(&recorder->sources);
    task_sampler_deinit(&recorder->tasks);
    journal_deinit(&recorder->journal);
    family_deinit(&recorder->family);
    tables_deinit(&recorder->tables);
    engines_deinit(&recorder->engines);
}

void recorder_stop(struct recorder *recorder)
{
    atomic_store(&recorder->stopping, 1);
    futex_wake(&recorder->stopping);
}

static bool flush(struct recorder *recorder, struct error *error)
{
    allocations_flush(&recorder->allocations, clock_now());
    atomic_store(&recorder->kept, recorder->journal.kept);
    atomic_store(&recorder->lost, recorder->journal.lost);
    const struct recorder_output *output = &recorder->output;
    if (!output->flush || output->flush(output->sink.context, error))
        return true;
    if (output->complain)
        output->complain(output->alarm_context, error);
    return output->complain != NULL;
}

/* A failure to write lasts, and the next flush reports it. */
static void publish(void *context, const char *verdict)
{
    struct recorder *recorder = context;
    flush(recorder, &(struct error){0});
    if (verdict && recorder->output.alarm)
        recorder->output.alarm(recorder->output.alarm_context, verdict);
}

struct collection {
    struct recorder *recorder;
    bool names_kernel;
    uint64_t now;
};

static void write_observation(void *context, struct subject *subject, struct subject_thread *thread,
                              const struct event_observation *seen)
{
    const struct collection *collection = context;
    journal_add_event(&collection->recorder->journal, subject, thread, seen, collection->now);
    memory_watch_see(&collection->recorder->memory, subject, thread, seen,
                     collection->names_kernel);
}

static void collect_events(struct recorder *recorder, struct sampler *sampler, uint64_t now)
{
    if (engines_finish_start(&recorder->engines)) {
        sampler_take_events(sampler, &recorder->tables);
        if (recorder->engines.shortfall.message[0])
            journal_note(&recorder->journal, now, "engine_fallback",
                         recorder->engines.shortfall.message);
    }
    if (!recorder->engines.events)
        return;
    const struct kernel_frames *kernel = sampler->events.kernel;
    event_sampler_drain(
        &sampler->events, write_observation,
        &(struct collection){recorder, kernel && !kernel_frames_are_hidden(kernel), now});
    for (size_t reason = 0; reason < LOSS_REASONS; reason++) {
        recorder->journal.unwritten_losses[reason] += sampler->events.losses[reason];
        sampler->events.losses[reason] = 0;
    }
}

static void turn_segment(struct recorder *recorder, struct sampler *sampler, uint64_t now)
{
    task_sampler_end_segment(&recorder->journal, &recorder->family, now);
    memory_watch_end_segment(&recorder->memory);
    journal_end_segment(&recorder->journal, &recorder->family, now);
    allocations_end_segment(&recorder->allocations, now);
    if (recorder->output.end_segment)
        recorder->output.end_segment(recorder->output.sink.context);
    VECTOR_EACH (subject, &recorder->family.subjects)
        subject_forget_names(*subject);
    event_sampler_forget_names(&sampler->events);
    if (recorder->family.setting.native)
        native_context_forget_names(recorder->family.setting.native);
    if (recorder->family.setting.for_jvms)
        native_context_forget_names(recorder->family.setting.for_jvms);
    tables_deinit(&recorder->tables);
    tables_init(&recorder->tables);
    journal_begin_segment(&recorder->journal, &recorder->family);
    phase_tracker_repeat(&recorder->phases, &recorder->journal);
    memory_watch_begin_segment(&recorder->memory);
    recorder->segment_limit = 0;
}

/* The stacks that are alive come back at the first tick of a segment, so they do not count. */
static void bound_tables(struct recorder *recorder, struct sampler *sampler, uint64_t now)
{
    size_t size = tables_size(&recorder->tables);
    const struct recorder_output *output = &recorder->output;
    if (!recorder->segment_limit)
        recorder->segment_limit = MAX(segment_size(&recorder->options), 2 * size);
    else if (size > recorder->segment_limit ||
             (output->is_full && output->is_full(output->sink.context)))
        turn_segment(recorder, sampler, now);
}

static void note_event_faults(struct recorder *recorder, struct event_sampler *events, uint64_t now)
{
    if (events->kernel && kernel_frames_are_hidden(events->kernel))
        journal_note(&recorder->journal, now, "kernel_symbols",
                     "Kernel frames have no names, because /proc/kallsyms hides its addresses from "
                     "us; `sidelight doctor` gives the fix.");
    if (!events->arming.obstacle)
        return;
    error_set(&recorder->warning,
              "some threads were not sampled by the %s engine, and lack their %s, because %s",
              recorder->options.heading.engine,
              recorder->engines.others.count ? "events" : "native and kernel frames",
              events->arming.obstacle);
    SCOPED_FREE char *text = heap_format("S%s.", recorder->warning.message + 1);
    if (recorder->engines.native || recorder->engines.others.count)
        journal_note(&recorder->journal, now, "events_not_opened", text);
    else
        recorder->warning.message[0] = '\0';
    events->arming.obstacle = NULL;
}

static void note_fallback(struct recorder *recorder, struct sampler *sampler, uint64_t now)
{
    note_event_faults(recorder, &sampler->events, now);
    if (!sampler->fallback_reason)
        return;
    SCOPED_FREE char *text =
        heap_format("Some running threads were sampled by the read engine, which is less exact, "
                    "because %s.",
                    sampler->fallback_reason);
    journal_note(&recorder->journal, now, "engine_fallback", text);
    sampler->fallback_reason = NULL;
}

static void note_missed(struct recorder *recorder, struct sampler *sampler, uint64_t now)
{
    recorder->journal.unwritten_losses[LOST_LATE] += sampler->missed;
    if (sampler->starved)
        journal_note(&recorder->journal, now, "recorder_starved",
                     "Some threads used much more CPU time than their samples show, because "
                     "Sidelight was kept from a CPU while they ran. Give it a CPU of its own, or a "
                     "larger CPU request if it has its own container.");
    sampler->missed = 0;
    sampler->starved = false;
}

static void note_engines(struct recorder *recorder, uint64_t now)
{
    if (recorder->engines.shortfall.message[0])
        journal_note(&recorder->journal, now, "not_permitted", recorder->engines.shortfall.message);
    if (recorder->engines.main == ENGINE_PTRACE)
        journal_note(&recorder->journal, now, "ptrace",
                     "Running threads were stopped with ptrace for each sample, which can cut a "
                     "large write short.");
}

bool recorder_serve_jvms(struct recorder *recorder)
{
    struct family *family = &recorder->family;
    if (!family->has_had_jvm || recorder->engines.serves_jvms || recorder->engines.start)
        return false;
    engines_serve_jvms(&recorder->engines, &recorder->options.wishes);
    recorder->options.heading.engine = engine_name(recorder->engines.main);
    uint64_t interval = (uint64_t)((double)SECOND / recorder->options.heading.rate);
    if (family->setting.for_jvms)
        native_context_limit_patience(family->setting.for_jvms, interval / 4);
    return true;
}

/* Returns the time. */
static uint64_t sleep_until(struct recorder *recorder, uint64_t due, uint64_t now)
{
    for (uint64_t drain = 0; (drain = allocations_next_drain(&recorder->allocations, now)) < due &&
                             !atomic_load(&recorder->stopping);
         now = clock_now()) {
        futex_wait_while(&recorder->stopping, 0, drain);
        allocations_drain(&recorder->allocations, clock_now());
    }
    if (now >= due)
        return now;
    if (due - now > SHORTEST_SLEEP)
        futex_wait_while(&recorder->stopping, 0, due);
    do
        now = clock_now();
    while (now < due && !atomic_load(&recorder->stopping));
    return now;
}

/* The same, with any looks at memory that are due meanwhile. */
static uint64_t wait_until(struct recorder *recorder, uint64_t due, uint64_t now)
{
    while (memory_watch_due(&recorder->memory) < due && now < due &&
           !atomic_load(&recorder->stopping)) {
        now = sleep_until(recorder, memory_watch_due(&recorder->memory), now);
        memory_watch_look(&recorder->memory, now);
        now = clock_now();
    }
    return sleep_until(recorder, due, now);
}

/*
 * Flushes before a sleep rather than after it, and only if it would otherwise end too late. A flush
 * in mid-sleep only shows that we are alive: the timers' samples wait for the next tick.
 */
static bool keep_current(struct recorder *recorder, uint64_t due, struct error *error)
{
    if (due <= recorder->saved_until + LONGEST_LAG)
        return true;
    recorder->saved_until = recorder->journal.last_tick;
    while (!atomic_load(&recorder->stopping)) {
        uint64_t now = clock_now();
        journal_checkpoint(&recorder->journal, &recorder->family, now);
        if (!flush(recorder, error))
            return false;
        if (due <= now + LONGEST_SILENCE)
            break;
        wait_until(recorder, now + LONGEST_LAG, now);
    }
    return true;
}

/* Tasks, allocations and rising memory each need every tick. */
static bool may_repeat(const struct recorder *recorder)
{
    return recorder->options.keeps_current && !recorder->options.tasks &&
           !recorder->allocations.setting.ledger && memory_watch_is_calm(&recorder->memory);
}

static enum recorder_end sample(struct recorder *recorder, struct sampler *sampler,
                                struct error *error)
{
    struct journal *journal = &recorder->journal;
    struct ticker ticker = ticker_start(journal->start, journal->interval);
    uint64_t duration = recorder->options.duration;
    uint64_t end = duration ? journal->start + duration : NO_DEADLINE;
    uint64_t flush_due = 0;
    uint64_t sleepers_due = 0;
    for (;;) {
        uint64_t now = clock_now();
        uint64_t repeats = may_repeat(recorder) ? sampler_repeats(sampler, now) : 0;
        repeats = now + (repeats + 2) * journal->interval < end ? repeats : 0;
        ticker.next += repeats;
        struct tick tick = ticker_next(&ticker, now);
        uint64_t rest = sampler_rest(sampler, now);
        bool rests = rest > journal->interval;
        tick.due = rests ? MAX(tick.due, journal->last_tick + rest) : tick.due;
        bool keeps_current = recorder->options.keeps_current;
        if (keeps_current && !keep_current(recorder, MAX(tick.due, now), error))
            return RECORDER_FAILED;
        now = wait_until(recorder, MIN(tick.due, end), keeps_current ? clock_now() : now);
        if (rests)
            ticker = ticker_start(now, journal->interval);
        if (atomic_load(&recorder->stopping))
            return RECORDER_STOPPED;
        if (tick.due >= end)
            return RECORDER_TIME_UP;

        const struct recorder_output *output = &recorder->output;
        if (output->wants_cut && output->wants_cut(output->sink.context, now))
            flush_due = 0;
        enum journal_cut cut = now < flush_due ? CUT_NONE : now < sleepers_due ? CUT_DUE : CUT_ALL;
        journal_repeat(journal, &recorder->family, repeats);
        collect_events(recorder, sampler, now);
        allocations_drain(&recorder->allocations, now);
        family_look(&recorder->family, now);
        if (recorder_serve_jvms(recorder))
            note_engines(recorder, now);
        sampler_observe(sampler, &recorder->family, now, !tick.skipped);
        note_missed(recorder, sampler, now);
        if (recorder->options.tasks)
            task_sampler_tick(&recorder->tasks, journal, &recorder->family, now, cut);
        lineage_tick(&recorder->lineage, journal, &recorder->family, now);
        journal_tick(journal, &recorder->family, now, tick.skipped, cut);
        memory_watch_tick(&recorder->memory, now);
        sources_tick(&recorder->sources);
        phase_tracker_tick(&recorder->phases, journal, &recorder->family, now);
        atomic_store_explicit(&recorder->has_ticked, true, memory_order_release);
        if (family_has_ended(&recorder->family))
            return RECORDER_JOB_ENDED;
        bound_tables(recorder, sampler, now);
        if (cut == CUT_NONE)
            continue;

        note_fallback(recorder, sampler, now);
        if (!keeps_current && !flush(recorder, error))
            return RECORDER_FAILED;
        uint64_t live_interval = recorder->output.live_interval;
        flush_due = now + (live_interval   ? live_interval
                           : keeps_current ? SLEEPER_FLUSH_INTERVAL
                                           : FLUSH_INTERVAL);
        if (cut == CUT_ALL && !live_interval)
            sleepers_due = now + SLEEPER_FLUSH_INTERVAL;
    }
}

enum recorder_end recorder_run(struct recorder *recorder, struct recorder_output output,
                               struct error *error)
{
    const struct recorder_options *options = &recorder->options;
    uint64_t interval = (uint64_t)((double)SECOND / options->heading.rate);
    recorder->output = output;
    if (recorder->family.setting.native)
        native_context_limit_patience(recorder->family.setting.native, interval / 4);
    scheduling_ask_for_slice(RECORDER_SLICE);
    SCOPED(sampler_deinit) struct sampler sampler;
    sampler_init(&sampler, &recorder->engines, &recorder->tables, options->heading.waiting,
                 interval);

    if (options->keeps_source)
        output.sink =
            sources_init(&recorder->sources, &recorder->journal, &recorder->family, output.sink);
    journal_init(&recorder->journal, &recorder->tables, output.sink, options->heading, interval);
    journal_begin_segment(&recorder->journal, &recorder->family);
    allocations_init(&recorder->allocations, options->allocations, &recorder->journal,
                     &recorder->family);
    if (options->memory && options->wishes.engine <= ENGINE_PERF)
        lineage_init(&recorder->lineage);
    if (options->memory)
        memory_watch_init(&recorder->memory, &recorder->journal, &recorder->family,
                          (struct memory_alarm){.ledger = recorder->allocations.setting.ledger,
                                                .phases = &recorder->phases,
                                                .log = options->termination_log,
                                                .publish = publish,
                                                .context = recorder});
    note_engines(recorder, clock_now());
    enum recorder_end end =
        flush(recorder, error) ? sample(recorder, &sampler, error) : RECORDER_FAILED;

    uint64_t now = clock_now();
    collect_events(recorder, &sampler, now);
    allocations_finish(&recorder->allocations, now);
    note_fallback(recorder, &sampler, now);
    task_sampler_end_segment(&recorder->journal, &recorder->family, now);
    journal_end_segment(&recorder->journal, &recorder->family, now);
    lineage_finish(&recorder->lineage, &recorder->journal, &recorder->family);
    memory_watch_finish(&recorder->memory);
    sources_finish(&recorder->sources);
    return end;
}

bool recorder_finish(struct recorder *recorder, bool ended, int status, struct error *error)
{
    journal_outcome(&recorder->journal, clock_now(), ended, status,
                    recorder->memory.alarm.took_first);
    return flush(recorder, error);
}
