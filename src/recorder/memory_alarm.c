#include "recorder/memory_alarm.h"

#include "analysis/aggregate.h"
#include "base/clock.h"
#include "base/scope.h"
#include "formats/verdict.h"
#include "memory/blame.h"
#include "memory/sharing.h"
#include "memory/stack_text.h"

#define VICTIM_PATIENCE (250 * MILLISECOND)
#define RELEASE_TIME (300 * MILLISECOND) /* For a victim's memory to come back. */
#define CROWDED_TIME SECOND
#define REFRESH_INTERVAL (5 * SECOND)

enum {
    TELLING_LIMIT = 5,
    LEAST_ALLOCATION_SHARE = 20, /* Of a culprit's heap. Less would point the wrong way. */
    KILLS_AT_ONCE = 16,
    EVENT_BURST = 200,
    EVENTS_A_SECOND = 4,
};

void memory_alarm_init(struct memory_alarm *alarm)
{
    tables_init(&alarm->frozen);
    alarm->credit = EVENT_BURST;
}

void memory_alarm_deinit(struct memory_alarm *alarm)
{
    termination_log_deinit(&alarm->log);
    tables_deinit(&alarm->frozen);
    buffer_deinit(&alarm->last_kill);
}

/* A kill stays in front of a later shortage. */
static void write_log(struct memory_alarm *alarm, const char *shortage)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "%s%s", buffer_string(&alarm->last_kill), shortage);
    if (alarm->log.path &&
        !termination_log_write(&alarm->log, buffer_string(&text), &alarm->warning))
        alarm->log.path = NULL;
}

/* The texts belong to the journal's tables. */
static void add_live_allocations(const struct memory_alarm *alarm, struct oom_case *it)
{
    struct tables *tables = alarm->journal->tables;
    struct ledger_holdings holdings;
    if (!alarm->ledger || strcmp(it->cause, CAUSE_HEAP) != 0 ||
        !ledger_find_holdings(alarm->ledger, (pid_t)it->culprit.pid, &holdings))
        return;
    for (size_t i = 0; i < MIN(holdings.count, OOM_CASE_ALLOCATIONS); i++) {
        struct ledger_holding live = holdings.largest[i];
        if ((int64_t)(live.bytes - live.untouched) < it->culprit.bytes / LEAST_ALLOCATION_SHARE)
            break;
        SCOPED_FREE char *text = stack_text(tables, live.stack);
        string_id kept = tables_add_string(tables, text ? text : FRAME_NONE_NAME);
        it->allocations[i] = (struct oom_allocations){tables_string(tables, kept),
                                                      (int64_t)live.bytes, (int64_t)live.untouched};
        it->are_estimated = holdings.estimated;
    }
}

static void announce(struct memory_alarm *alarm, struct oom_case it, bool is_kill, bool tells,
                     uint64_t time)
{
    struct journal *journal = alarm->journal;
    it.time = time - journal->start;
    add_live_allocations(alarm, &it);
    journal_event(journal, time, journal->labels, is_kill ? EVENT_OOM_KILL : EVENT_MEMORY_LOW,
                  oom_case_attributes(&it, journal->tables));
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!it.has_eased) {
        verdict_add(&text, &it, is_kill);
        buffer_add_byte(&text, '\n');
        verdict_add_details(&text, &it);
    }
    if (is_kill) {
        buffer_truncate(&alarm->last_kill, 0);
        buffer_add_string(&alarm->last_kill, buffer_string(&text));
    }
    write_log(alarm, is_kill ? "" : buffer_string(&text));
    if (tells && !is_kill)
        buffer_truncate(&text, strcspn(buffer_string(&text), "\n"));
    alarm->publish(alarm->context, tells ? buffer_string(&text) : NULL);
}

static void freeze(struct memory_alarm *alarm, bool is_inferred, uint64_t now)
{
    struct oom_case it = blame_find(alarm->budget, true);
    it.phase = phase_tracker_name(alarm->phases);
    it.is_inferred = alarm->is_inferred = is_inferred;
    tables_deinit(&alarm->frozen);
    tables_init(&alarm->frozen);
    alarm->frozen_case = oom_case_attributes(&it, &alarm->frozen);
    alarm->killed_at = now;
    VECTOR_EACH (item, &alarm->budget->holders) {
        struct holder *holder = *item;
        holder->is_suspect = !holder->is_victim && holder->residence.resident &&
                             (holder->process || holder->ended >= alarm->previous_look);
        holder->heap_at_kill = holder->heap;
        holder->resident_at_kill = holder->residence.resident;
    }
}

/*
 * The largest that SIGKILL has ended. Before Linux 6.15 the status of one that has been collected
 * is lost, and its death at that moment must do.
 */
static struct holder *find_victim(const struct memory_alarm *alarm, bool takes_unknown)
{
    struct holder *found = NULL;
    VECTOR_EACH (item, &alarm->budget->holders) {
        struct holder *holder = *item;
        if (!holder->is_suspect)
            continue;
        if (holder->process && holder->fate != FATE_KILLED)
            holder->fate = residence_read_fate(holder->process, holder->exit_watch);
        bool may_be =
            holder->fate == FATE_KILLED || (takes_unknown && holder->fate == FATE_UNKNOWN);
        if (may_be && (!found || holder->resident_at_kill > found->resident_at_kill))
            found = holder;
    }
    return found;
}

static void report_kill(struct memory_alarm *alarm, struct holder *victim, uint64_t now)
{
    struct budget *budget = alarm->budget;
    struct oom_case it =
        oom_case_read(&alarm->frozen, &(struct event){.attributes = alarm->frozen_case});
    if (victim) {
        const char *stack = it.victim.pid == victim->pid ? it.victim.stack : NULL;
        it.victim = blame_party(budget, victim, victim->heap_at_kill);
        it.victim.stack = stack ? stack : it.victim.stack;
        victim->is_victim = true;
        victim->is_suspect = false;
    } else {
        it.victim = oom_case_blank().victim;
    }
    if (it.levels[MEMORY_SHMEM] > it.levels[MEMORY_HELD] / 10) {
        sharing_find_files(budget, now);
        memcpy(it.files, oom_case_blank().files, sizeof it.files);
        blame_add_files(budget, &it);
    }
    alarm->took_group |= it.is_group;
    alarm->took_first |= it.is_group || it.victim.pid == alarm->first_pid;
    alarm->unclaimed = it.is_group ? 0 : alarm->unclaimed - 1;
    alarm->quiet_until = now + RELEASE_TIME;
    alarm->is_low = alarm->is_imminent = false;
    alarm->is_told = true;
    budget->climb = (struct climb){0};
    announce(alarm, it, true, true, alarm->killed_at);
}

/* With the count gone, only the deaths speak for a kill, and an ordinary end speaks against. */
static bool is_refuted(const struct memory_alarm *alarm, const struct holder *victim)
{
    if (!alarm->is_inferred || (victim && victim->fate == FATE_KILLED))
        return false;
    VECTOR_EACH (holder, &alarm->budget->holders)
        if ((*holder)->is_suspect && (*holder)->fate == FATE_ENDED)
            return true;
    return !victim;
}

static bool is_machine_short(const struct budget *budget)
{
    return budget->machine.available < budget->machine.total / 5;
}

static void claim_kills(struct memory_alarm *alarm, bool is_last, uint64_t now)
{
    const struct budget *budget = alarm->budget;
    bool is_overdue = is_last || now - alarm->killed_at > VICTIM_PATIENCE;
    /* Where others share the count, a death that we cannot explain may be chance. */
    bool takes_unknown = budget->is_whole || alarm->was_machine_short || is_machine_short(budget);
    while (alarm->unclaimed) {
        struct holder *victim = find_victim(alarm, takes_unknown);
        /* One that is dying has no status for a moment. */
        bool is_unsure = victim && victim->fate == FATE_UNKNOWN && victim->process;
        if ((!victim || is_unsure) && !is_overdue)
            return;
        if (is_refuted(alarm, victim))
            victim = NULL;
        else if (victim || budget->is_whole)
            report_kill(alarm, victim, now);
        /* The kernel can count one death twice. */
        if (!victim || (!find_victim(alarm, takes_unknown) && is_overdue))
            alarm->unclaimed = 0;
    }
}

struct danger {
    int64_t headroom, scale;
    bool is_low, is_imminent, is_worth_telling, is_over;
};

static struct danger assess(struct memory_alarm *alarm, uint64_t now)
{
    const struct budget *budget = alarm->budget;
    const int64_t *levels = budget->levels;
    struct headroom headroom = budget_headroom(budget);
    int64_t scale = headroom.of;
    if (!headroom.is_of_limit && levels[MEMORY_HELD] <= scale / 10)
        return (struct danger){.is_over = true};

    /* The kernel kills while a little is left: its own memory, and cache that is in use. */
    int64_t least = MIN(scale / 25, (int64_t)(128 * MIB)) + (int64_t)(4 * MIB);
    int64_t reach = climb_reach(&budget->climb);
    int64_t margin = scale / (headroom.is_of_limit ? 5 : 20);
    int64_t left = headroom.bytes;
    bool is_imminent = left <= MAX(least, reach) && left <= scale / 2;
    bool is_low = is_imminent || left <= margin || (left <= 2 * reach && left <= scale / 5 * 3);
    bool is_worth_telling = left <= margin / 2 || (is_imminent && left <= margin / 4 * 5);

    /* Version 1 lets a healthy writer fill its cgroup with dirty pages; version 2 holds it back. */
    int64_t dirty =
        headroom.is_of_limit && levels[MEMORY_DIRTY] > scale / 5 ? levels[MEMORY_DIRTY] : 0;
    /* Each dirty page pins some of what the kernel could otherwise give back. */
    dirty += MIN(MAX(levels[MEMORY_KERNEL], 0), dirty / 4);
    bool is_crowded = dirty && left - dirty <= margin / 2;
    bool is_choked = dirty && left - dirty <= least && budget->gauge->version == 2;
    alarm->crowded_since = !is_crowded ? 0 : alarm->crowded_since ? alarm->crowded_since : now;
    is_low |= is_choked || (is_crowded && now - alarm->crowded_since > CROWDED_TIME);
    return (struct danger){left - dirty,
                           scale,
                           is_low,
                           is_imminent || is_choked,
                           is_worth_telling || is_choked,
                           !is_low && !is_crowded && left > margin / 4 * 5};
}

/* Memory that churns near the limit for a week must not fill the recording. */
static bool is_news(struct memory_alarm *alarm, struct danger danger, uint64_t now)
{
    int64_t step = MAX(danger.scale / 128, (int64_t)MIB);
    uint64_t age = now - alarm->written_at;
    if (danger.headroom < alarm->least_headroom - step)
        return true;
    bool has_changed = !alarm->is_low || danger.is_imminent != alarm->is_imminent ||
                       llabs(danger.headroom - alarm->written_headroom) > step;
    return (has_changed && alarm->credit + EVENTS_A_SECOND * clock_seconds(age) >= 1) ||
           age > REFRESH_INTERVAL;
}

static void watch_shortage(struct memory_alarm *alarm, uint64_t now)
{
    struct danger danger = assess(alarm, now);
    if (danger.is_over) {
        if (alarm->is_low) {
            struct oom_case eased = oom_case_blank();
            eased.has_eased = true;
            announce(alarm, eased, false, false, now);
        }
        alarm->is_low = alarm->is_imminent = alarm->is_told = false;
        return;
    }
    bool tells = danger.is_worth_telling && !alarm->is_told && alarm->tellings < TELLING_LIMIT;
    if (!(danger.is_low || alarm->is_low) || !(tells || is_news(alarm, danger, now)))
        return;
    double earned = EVENTS_A_SECOND * clock_seconds(now - alarm->written_at);
    alarm->credit = MAX(MIN(alarm->credit + earned, EVENT_BURST) - 1, 0);
    alarm->least_headroom =
        alarm->written_at ? MIN(alarm->least_headroom, danger.headroom) : danger.headroom;
    alarm->written_at = now;
    alarm->written_headroom = danger.headroom;
    alarm->is_low = true;
    alarm->is_imminent = danger.is_imminent;
    alarm->is_told |= tells;
    alarm->tellings += tells;
    struct oom_case it = blame_find(alarm->budget, false);
    it.is_imminent = danger.is_imminent;
    it.phase = phase_tracker_name(alarm->phases);
    announce(alarm, it, false, tells, now);
}

void memory_alarm_look(struct memory_alarm *alarm, int64_t kills, bool is_inferred, uint64_t now)
{
    /* Each process of a group is counted, and not all at once. */
    if (kills && !(alarm->took_group && now - alarm->killed_at < SECOND)) {
        if (!alarm->unclaimed)
            freeze(alarm, is_inferred, now);
        alarm->unclaimed = MIN(alarm->unclaimed + kills, KILLS_AT_ONCE);
    }
    claim_kills(alarm, false, now);
    if (!alarm->unclaimed && now >= alarm->quiet_until)
        watch_shortage(alarm, now);
    if (!alarm->unclaimed)
        alarm->was_machine_short = is_machine_short(alarm->budget);
    alarm->previous_look = now;
}

void memory_alarm_finish(struct memory_alarm *alarm, uint64_t now)
{
    claim_kills(alarm, true, now);
    write_log(alarm, "");
}
