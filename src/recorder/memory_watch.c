#include "recorder/memory_watch.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "base/heap.h"
#include "memory/stack_text.h"
#include "recorder/memory_samples.h"

#define SHORTEST_INTERVAL (2 * MILLISECOND)
#define TICK_SPACING (4 * MILLISECOND) /* Faster ticks share a look. */
#define CALM_INTERVAL (50 * MILLISECOND)
#define FASTEST_RISE 4e9 /* Bytes a second, for one thread. */
#define ORIGIN_TIME (500 * MILLISECOND)
#define PRESSURE_INTERVAL (250 * MILLISECOND)

void memory_watch_init(struct memory_watch *watch, struct journal *journal, struct family *family,
                       struct memory_alarm alarm)
{
    *watch = (struct memory_watch){journal, family, .alarm = alarm, .due = NO_DEADLINE,
                                   .stall = NOT_MEASURED};
    budget_init(&watch->budget, (struct growth){journal->tables, journal->sink, NULL,
                                                journal->start, journal->interval});
    VECTOR_PUSH(&watch->budget.ours, getpid());
    if (family->adopter) {
        VECTOR_PUSH(&watch->budget.ours, family->adopter);
        VECTOR_PUSH(&watch->budget.ours, getppid());
    }
    watch->alarm.budget = &watch->budget;
    watch->alarm.journal = journal;
    watch->alarm.first_pid = family->subjects.count ? family->subjects.items[0]->process.pid : 0;
    memory_alarm_init(&watch->alarm);
}

void memory_watch_deinit(struct memory_watch *watch)
{
    if (!watch->journal)
        return;
    memory_alarm_deinit(&watch->alarm);
    budget_deinit(&watch->budget);
    throttling_deinit(&watch->throttling);
}

void memory_watch_see(struct memory_watch *watch, struct subject *subject,
                      struct subject_thread *thread, const struct event_observation *seen,
                      bool has_kernel_frames)
{
    if (watch->journal)
        memory_samples_take_timed(&watch->budget, subject, thread, seen, has_kernel_frames);
}

static void write_level(struct memory_watch *watch, struct level *level, labels_id labels,
                        const char *name, int64_t bytes, uint64_t now, uint64_t spacing)
{
    if (level_is_due(level, bytes, now, spacing))
        journal_counter(watch->journal, now, labels, name, (uint64_t)bytes);
}

static void write_pressure(struct memory_watch *watch, uint64_t now)
{
    uint64_t elapsed = now - watch->stall_read_at;
    if (!watch->budget.is_whole || elapsed < PRESSURE_INTERVAL)
        return;
    int64_t before = watch->stall;
    watch->stall = gauge_read_stall(watch->budget.gauge);
    watch->stall_read_at = now;
    if (before < 0 || watch->stall < before)
        return;
    int64_t percent = MIN((watch->stall - before) * 100 / (int64_t)(elapsed / MICROSECOND), 100);
    if (percent + 1 != watch->written_pressure)
        journal_counter(watch->journal, now, watch->journal->labels, COUNTER_MEMORY_PRESSURE,
                        (uint64_t)percent);
    watch->written_pressure = percent + 1;
}

/* A long recording needs less detail in time. */
static void write_levels(struct memory_watch *watch, bool is_last, uint64_t now)
{
    const struct budget *budget = &watch->budget;
    struct journal *journal = watch->journal;
    uint64_t spacing =
        is_last ? 0 : MIN(MAX((now - journal->start) / 500, 10 * MILLISECOND), SECOND);
    if (MAX(budget->limit, 0) != watch->written_limit)
        journal_counter(journal, now, journal->labels, COUNTER_MEMORY_LIMIT,
                        (uint64_t)(watch->written_limit = MAX(budget->limit, 0)));
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        write_level(watch, &watch->levels[kind], journal->labels, memory_kind_counter(kind),
                    budget->levels[kind], now, spacing);
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        if (!holder->labels || !holder->process || !holder->is_read)
            continue;
        write_level(watch, &holder->written_resident, holder->labels, COUNTER_RSS,
                    holder->residence.resident, now, spacing);
        write_level(watch, &holder->written_share, holder->labels, COUNTER_SHARE,
                    holder->heap + holder->shmem, now, spacing);
    }
    write_pressure(watch, now);
}

/* Call while the levels are still those from before it. */
static void write_spike(struct memory_watch *watch, uint64_t now)
{
    const struct budget *budget = &watch->budget;
    int64_t held = budget->levels[MEMORY_HELD];
    int64_t spike = budget->limit < 0 ? budget->spike : MIN(budget->spike, budget->limit - held);
    static const enum memory_kind kinds[] = {MEMORY_ANON, MEMORY_HELD};
    for (size_t i = 0; spike > 0 && i < ARRAY_LENGTH(kinds); i++)
        write_level(watch, &watch->levels[kinds[i]], watch->journal->labels,
                    memory_kind_counter(kinds[i]), budget->levels[kinds[i]] + spike,
                    now - MICROSECOND, 0);
}

/* Often enough to see a rise in small steps, and what is left go in several. */
static uint64_t choose_interval(const struct memory_watch *watch)
{
    const struct budget *budget = &watch->budget;
    double interval = clock_seconds(CALM_INTERVAL);
    double held = (double)budget->levels[MEMORY_HELD];
    double rate = (double)climb_rise(&budget->climb, 20 * MILLISECOND) / 0.02;
    if (rate > 0)
        interval = MIN(interval, MAX(held / 50, 4.0 * MIB) / rate);
    if (climb_rise(&budget->climb, 2 * SECOND) >= (int64_t)MIB)
        interval = MIN(interval, (double)MAX(budget_headroom(budget).bytes, 0) / FASTEST_RISE);
    return watch->alarm.unclaimed ? SHORTEST_INTERVAL
                                  : MAX((uint64_t)(interval * (double)SECOND), SHORTEST_INTERVAL);
}

static void look(struct memory_watch *watch, bool is_last, uint64_t now)
{
    struct budget *budget = &watch->budget;
    bool was_gone = budget->is_gone;
    /* Ticks tell which processes have run, unless they are few. */
    bool is_known = !is_last && now - watch->last_tick < CALM_INTERVAL;
    budget_read(budget, is_known ? MIN(watch->tick_before, budget->read_at) : 0, now);
    int64_t kills = budget_take_kills(budget, now);
    /* A cgroup is removed with its container, and its count of kills with it. */
    bool is_inferred = !kills && budget->is_gone && !was_gone && watch->alarm.is_imminent;
    write_spike(watch, now);
    budget_apply(budget, kills || is_inferred, now);
    write_levels(watch, is_last || kills, now);
    memory_alarm_look(&watch->alarm, kills + is_inferred, is_inferred, now);
    watch->due = now + choose_interval(watch);
}

bool memory_watch_is_calm(const struct memory_watch *watch)
{
    const struct budget *budget = &watch->budget;
    return climb_rise(&budget->climb, SECOND / 2) < (int64_t)MIB &&
           (double)budget_headroom(budget).bytes > FASTEST_RISE * clock_seconds(CALM_INTERVAL);
}

uint64_t memory_watch_due(const struct memory_watch *watch)
{
    return watch->journal ? watch->due : NO_DEADLINE;
}

void memory_watch_look(struct memory_watch *watch, uint64_t now)
{
    look(watch, false, now);
}

static void follow_subject(struct memory_watch *watch, struct subject *subject, uint64_t now)
{
    struct budget *budget = &watch->budget;
    struct holder *holder = subject->holder;
    if (!holder && (holder = budget_find(budget, subject->process.pid)) && holder->own_process)
        holder_adopt(holder, &subject->process);
    else if (!subject->holder)
        holder = budget_add(budget, &subject->process, subject->parent, subject->command,
                            subject->journal.was_there, now);
    subject->holder = holder;
    holder->labels = subject->journal.labels;
    if (subject->moved)
        holder->last_moved = now;
    if (holder->descriptions != subject->descriptions) {
        holder->descriptions = subject->descriptions;
        free(holder->command);
        holder->command = heap_copy_string(subject->command);
        budget_place(budget, holder, now);
        if (holder->pid == watch->alarm.first_pid)
            watch->throttling_due = 0;
    }
    memory_samples_take_due(budget, subject, now);
    if (now - holder->born < ORIGIN_TIME && !holder->origin.id && !holder->origin.text)
        memory_samples_find_origin(watch->family, subject, watch->journal->tables);
}

/* The kernel's figure is gone with the process, and the journal asks for it only now and then. */
static void write_peak(struct memory_watch *watch, struct subject *subject, uint64_t now)
{
    if (subject->holder && (uint64_t)subject->holder->peak_resident > subject->journal.peak)
        journal_peak(watch->journal, subject, now, (uint64_t)subject->holder->peak_resident);
}

static void end_subject(struct memory_watch *watch, struct subject *subject, uint64_t now)
{
    struct holder *holder = subject->holder;
    if (holder->fate != FATE_KILLED)
        holder->fate = residence_read_fate(&subject->process, holder->exit_watch);
    write_peak(watch, subject, now);
    holder_end(holder, now);
    subject->holder = NULL;
}

static void write_throttling(struct memory_watch *watch, uint64_t now)
{
    struct throttling *throttling = &watch->throttling;
    struct journal *journal = watch->journal;
    size_t known = throttling->limits.count;
    if (budget_find(&watch->budget, watch->alarm.first_pid))
        throttling_add(throttling, watch->alarm.first_pid);
    for (size_t i = known; i < throttling->limits.count; i++)
        throttling->limits.items[i].first = throttling->limits.items[i].last;
    throttling_look(throttling);
    watch->throttling_due = now + MIN(MAX((now - journal->start) / 10, SECOND / 4), 10 * SECOND);
    const struct cpu_limit *worst = NULL;
    VECTOR_EACH (limit, &throttling->limits)
        if (cpu_limit_counts(limit).throttled_periods >
            (worst ? cpu_limit_counts(worst).throttled_periods : 0))
            worst = limit;
    struct throttle_counts counts = worst ? cpu_limit_counts(worst) : (struct throttle_counts){0};
    if (!worst || counts.periods == watch->written_periods)
        return;
    watch->written_periods = counts.periods;
    const struct {
        const char *key;
        uint64_t value;
    } facts[] = {{"quota_ns", worst->quota},
                 {"period_ns", worst->period},
                 {"periods", counts.periods},
                 {"throttled_periods", counts.throttled_periods},
                 {"throttled_ns", counts.throttled_time}};
    labels_id attributes = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(facts); i++)
        attributes = tables_add_number_label(journal->tables, attributes, facts[i].key,
                                             (int64_t)facts[i].value);
    journal_event(journal, now, journal->labels, EVENT_THROTTLING, attributes);
}

void memory_watch_tick(struct memory_watch *watch, uint64_t now)
{
    if (!watch->journal)
        return;
    bool any_ended = false;
    VECTOR_EACH (item, &watch->family->subjects) {
        struct subject *subject = *item;
        any_ended |= subject->state == SUBJECT_ENDED;
        if (subject->state != SUBJECT_ENDED)
            follow_subject(watch, subject, now);
        else if (subject->holder)
            end_subject(watch, subject, now);
    }
    watch->tick_before = watch->last_tick;
    watch->last_tick = now;
    if (any_ended || now >= watch->budget.read_at + TICK_SPACING)
        look(watch, false, MAX(now, watch->budget.read_at + 1));
    else
        watch->due = MIN(watch->due, watch->budget.read_at + 3 * TICK_SPACING);
    if (now >= watch->throttling_due)
        write_throttling(watch, now);
}

void memory_watch_end_segment(struct memory_watch *watch)
{
    VECTOR_EACH (item, &watch->budget.holders) {
        struct holder *holder = *item;
        growth_end_segment(&watch->budget.growth, holder);
        kept_stack_text(&holder->last, watch->journal->tables);
        kept_stack_text(&holder->origin, watch->journal->tables);
        holder->labels = 0;
        holder->written_resident = holder->written_share = (struct level){0};
    }
}

void memory_watch_begin_segment(struct memory_watch *watch)
{
    if (!watch->journal)
        return;
    memset(watch->levels, 0, sizeof watch->levels);
    watch->written_limit = watch->written_pressure = 0;
    VECTOR_EACH (subject, &watch->family->subjects)
        if ((*subject)->holder)
            (*subject)->holder->labels = (*subject)->journal.labels;
}

void memory_watch_finish(struct memory_watch *watch)
{
    if (!watch->journal || !watch->last_tick)
        return;
    look(watch, true, clock_now());
    VECTOR_EACH (holder, &watch->budget.holders)
        growth_charge(&watch->budget.growth, *holder, true);
    VECTOR_EACH (subject, &watch->family->subjects)
        write_peak(watch, *subject, clock_now());
    memory_alarm_finish(&watch->alarm, clock_now());
    write_throttling(watch, clock_now());
}
