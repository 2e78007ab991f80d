#include "memory/budget.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "memory/neighbours.h"
#include "memory/sharing.h"
#include "target/exit_watch.h"

#define CLEAR_CHANGE ((int64_t)(256 * KIB))
#define STALE_DIFFERENCE ((int64_t)(3 * MIB))
#define LARGE_CHANGE ((int64_t)(16 * MIB))
#define POSSIBLE_VICTIM ((int64_t)(4 * MIB))

#define SLOW_INTERVAL SECOND
#define SHARED_CGROUP_INTERVAL (25 * MILLISECOND)
#define EXEC_TIME (200 * MILLISECOND) /* A fork that is going to call exec does so within this. */
#define AFTERLIFE SECOND

enum {
    GAUGE_LIMIT_COUNT = 32,
    EXIT_WATCH_LIMIT = 128,
    ENDED_LIMIT = 256,
};

void budget_init(struct budget *budget, struct growth growth)
{
    *budget = (struct budget){.growth = growth,
                              .limit = NOT_MEASURED,
                              .settled_shmem = NOT_MEASURED,
                              .unheld_anon = NOT_MEASURED,
                              .machine_kills = NOT_MEASURED,
                              .job_start = UINT64_MAX};
    budget->growth.gains = &budget->gains;
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        budget->levels[kind] = NOT_MEASURED;
}

void budget_deinit(struct budget *budget)
{
    survey_abandon(budget->survey);
    gains_deinit(&budget->gains);
    VECTOR_EACH (holder, &budget->holders)
        holder_destroy(*holder, &budget->gains);
    VECTOR_DEINIT(&budget->holders);
    VECTOR_EACH (gauge, &budget->gauges)
        gauge_destroy(*gauge);
    VECTOR_DEINIT(&budget->gauges);
    VECTOR_DEINIT(&budget->ours);
    growth_deinit(&budget->growth);
    tmpfs_mounts_deinit(&budget->mounts);
    tmpfs_files_deinit(&budget->files);
}

struct holder *budget_find(const struct budget *budget, pid_t pid)
{
    VECTOR_EACH (holder, &budget->holders)
        if ((*holder)->pid == pid && (*holder)->process)
            return *holder;
    return NULL;
}

static uint64_t start_of(const struct process *process)
{
    struct timespec since_boot;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    uint64_t started =
        proc_read_start_time(process->directory) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return clock_wall() - (clock_nanoseconds(since_boot) - started);
}

struct holder *budget_add(struct budget *budget, const struct process *process, pid_t parent,
                          const char *command, bool was_there, uint64_t now)
{
    struct holder *holder = holder_create(process, command, now);
    holder->was_there = was_there;
    if (was_there || !budget->holders.count)
        budget->job_start = MIN(budget->job_start, start_of(process));
    if (was_there) {
        holder->peak_resident = residence_read_status(process, "VmHWM");
        holder->mapped_shmem = residence_read_status(process, "RssShmem");
        residence_read_writes(process, &holder->writes);
    }
    struct holder *elder = budget_find(budget, parent);
    if (elder && residence_is_fork(process))
        sharing_add_fork(budget, holder, elder);
    VECTOR_PUSH(&budget->holders, holder);
    return holder;
}

static bool is_tighter(const struct gauge *one, const struct gauge *other)
{
    return !other || (one->limit >= 0 && (other->limit < 0 || one->limit < other->limit));
}

static void choose_gauge(struct budget *budget)
{
    struct gauge *chosen = NULL;
    VECTOR_EACH (item, &budget->holders) {
        struct gauge *gauge = (*item)->process ? (*item)->gauge : NULL;
        if (gauge &&
            (is_tighter(gauge, chosen) || (gauge == budget->gauge && !is_tighter(chosen, gauge))))
            chosen = gauge;
    }
    if (!chosen || chosen == budget->gauge)
        return;
    budget->gauge = chosen;
    budget->is_gone = false;
    budget->is_whole = chosen->limit >= 0 || !neighbours_exist(budget);
    budget->settled_shmem = budget->unheld_anon = NOT_MEASURED;
    budget->gauge_read_at = budget->listed_at = 0;
    budget->climb = (struct climb){0};
}

static struct gauge *find_gauge(struct budget *budget, const struct process *process)
{
    struct gauge *made = gauge_create(process);
    VECTOR_EACH (known, &budget->gauges) {
        if (made && strcmp((*known)->own_path, made->own_path) == 0) {
            gauge_destroy(made);
            return *known;
        }
    }
    if (made && budget->gauges.count < GAUGE_LIMIT_COUNT) {
        VECTOR_PUSH(&budget->gauges, made);
        return made;
    }
    gauge_destroy(made);
    return NULL;
}

void budget_place(struct budget *budget, struct holder *holder, uint64_t now)
{
    holder->placed_at = now;
    holder->placed_heap = holder->heap;
    holder->may_have_execed = true;
    uint64_t membership = residence_read_membership(holder->process);
    if (!membership || membership == holder->membership)
        return;
    const struct holder *alike = NULL;
    VECTOR_EACH (other, &budget->holders)
        alike = (*other)->membership == membership ? *other : alike;
    struct gauge *gauge = alike ? alike->gauge : find_gauge(budget, holder->process);
    /* A process that is exiting is shown in the root. */
    if (!residence_read(holder->process, &(struct residence){0}))
        return;
    holder->gauge = gauge;
    holder->membership = membership;
    choose_gauge(budget);
}

/* The kernel's own record of the peak shows how far a rise went on after our last look. */
static void catch_spike(struct budget *budget, struct holder *holder)
{
    int64_t peak = residence_read_status(holder->process, "VmHWM");
    if (peak <= holder->peak_resident)
        return;
    budget->spike = MAX(budget->spike, peak - holder->residence.resident);
    holder->peak_resident = peak;
}

static void read_holder(struct budget *budget, struct holder *holder, uint64_t now)
{
    /* In this order, or the memory of the program before could pass for the new one's. */
    if (holder->is_fork && (holder->may_have_execed || now - holder->born < EXEC_TIME) &&
        !residence_is_fork(holder->process))
        sharing_remove(budget, holder);
    holder->may_have_execed = false;
    holder->fresh = (struct residence){0};
    residence_read(holder->process, &holder->fresh);
    int64_t change = holder->fresh.anon - holder->residence.anon;
    budget->has_fall |= change < -CLEAR_CHANGE;
    if (change < -CLEAR_CHANGE)
        catch_spike(budget, holder);
    int64_t faults = holder->kin ? residence_read_faults(holder->process) - holder->faults : 0;
    if (change || faults > 0)
        holder->last_moved = now;
    holder->faults += MAX(faults, 0);
    holder->unsettled_faults += MAX(faults, 0);
}

static int64_t unexplained_usage(const struct budget *budget)
{
    int64_t rest = budget->usage;
    for (enum memory_kind kind = 0; kind <= MEMORY_KERNEL; kind++)
        rest -= MAX(budget->reading.levels[kind], 0);
    return rest;
}

/* The usage is always current, and so are the processes' sizes. */
static void mend_stale_reading(struct budget *budget)
{
    int64_t rest = unexplained_usage(budget);
    budget->is_stale = budget->is_whole && llabs(rest) > STALE_DIFFERENCE;
    if (!budget->is_stale)
        return;
    VECTOR_EACH (gauge, &budget->gauges)
        gauge_refresh(*gauge);
    int64_t *levels = budget->reading.levels;
    int64_t missing = MAX(budget->unheld_anon, 0) - levels[MEMORY_ANON];
    VECTOR_EACH (holder, &budget->holders)
        missing += (*holder)->heap + (*holder)->fresh.anon - (*holder)->residence.anon;
    int64_t change = rest > 0 ? MIN(MAX(missing, 0), rest) : MAX(MIN(missing, 0), rest);
    change = MAX(change, -levels[MEMORY_ANON]);
    levels[MEMORY_ANON] += change;
    levels[MEMORY_HELD] += change;
}

static void read_gauge(struct budget *budget, bool has_change, uint64_t now)
{
    int64_t usage = gauge_read_usage(budget->gauge);
    budget->is_gone = usage < 0;
    uint64_t age = now - budget->gauge_read_at;
    /* At the limit the usage stands still, while cache makes way for other kinds. */
    int64_t limit = budget->gauge->limit;
    has_change |= (budget->is_stale && age >= SHARED_CGROUP_INTERVAL) ||
                  llabs(usage - budget->usage) >= CLEAR_CHANGE ||
                  (limit >= 0 && usage > limit - limit / 16);
    bool is_due = has_change && (budget->is_whole || age >= SHARED_CGROUP_INTERVAL);
    if (budget->is_gone || !(is_due || age >= SLOW_INTERVAL) ||
        !gauge_read(budget->gauge, &budget->reading))
        return;
    budget->usage = usage;
    budget->gauge_read_at = now;
    budget->is_whole |= budget->gauge->limit >= 0;
    mend_stale_reading(budget);
}

void budget_read(struct budget *budget, uint64_t moved_since, uint64_t now)
{
    budget->has_fall = false;
    budget->spike = 0;
    neighbours_list(budget, now);
    int64_t change = 0;
    bool any_moved = false;
    bool neighbours_may_differ = now - budget->gauge_read_at < SHARED_CGROUP_INTERVAL;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        bool has_moved = holder->last_moved >= moved_since;
        any_moved |= holder->last_moved + SHARED_CGROUP_INTERVAL > budget->machine_read_at;
        if (!holder->process)
            holder->fresh = (struct residence){0};
        else if (has_moved || !holder->is_read || (holder->own_process && neighbours_may_differ))
            read_holder(budget, holder, now);
        budget->has_fall |= !holder->process && holder->heap;
        change += llabs(holder->fresh.anon - holder->residence.anon);
    }
    if (budget->gauge)
        read_gauge(budget, change >= CLEAR_CHANGE, now);
    uint64_t age = now - budget->machine_read_at;
    bool is_telling = !budget->gauge ? any_moved : budget->limit < 0 && change >= CLEAR_CHANGE;
    if (age >= SLOW_INTERVAL || (is_telling && age >= SHARED_CGROUP_INTERVAL)) {
        machine_read_memory(&budget->machine);
        budget->machine_read_at = now;
    }
    budget->read_at = now;
}

static bool is_in_use(const struct budget *budget, const struct gauge *gauge)
{
    VECTOR_EACH (holder, &budget->holders)
        if ((*holder)->gauge == gauge)
            return true;
    return gauge == budget->gauge;
}

int64_t budget_take_kills(struct budget *budget, uint64_t now)
{
    int64_t kills = 0;
    bool is_counted = false;
    for (size_t i = budget->gauges.count; i-- > 0;) {
        struct gauge *gauge = budget->gauges.items[i];
        /* Such as the one that a launcher was in before it entered the job's. */
        if (!is_in_use(budget, gauge)) {
            gauge_destroy(gauge);
            budget->gauges.items[i] = budget->gauges.items[--budget->gauges.count];
            continue;
        }
        int64_t taken = gauge_take_kills(gauge);
        kills += MAX(taken, 0);
        is_counted |= gauge->kills >= 0;
    }
    if (is_counted || (!budget->has_fall && now - budget->kills_read_at < SLOW_INTERVAL))
        return kills;
    int64_t before = budget->machine_kills;
    budget->machine_kills = machine_read_kills();
    budget->kills_read_at = now;
    return before < 0 ? 0 : MAX(budget->machine_kills - before, 0);
}

static void watch_exit(const struct budget *budget, struct holder *holder)
{
    size_t watched = 0;
    VECTOR_EACH (other, &budget->holders)
        watched += (*other)->exit_watch >= 0;
    holder->has_tried_watch = true;
    if (watched < EXIT_WATCH_LIMIT)
        holder->exit_watch = exit_watch_open(holder->pid);
}

static void apply_holder(struct budget *budget, struct holder *holder, bool only_gains,
                         uint64_t now)
{
    int64_t rise = holder->fresh.anon - holder->residence.anon;
    int64_t change = holder->kin && holder->fresh.anon ? rise : holder->fresh.anon - holder->heap;
    if (only_gains && (change < 0 || rise < 0))
        return;
    /* What goes before it has been charged would never be. */
    if (-change > holder->uncharged / 2 && holder->uncharged >= 4 * CLEAR_CHANGE)
        growth_charge(&budget->growth, holder, true);
    holder_change_heap(holder, &budget->gains, change, holder->is_read || !holder->was_there, now);
    holder->unsettled_faults = MAX(holder->unsettled_faults - MAX(rise, 0), 0);
    holder->residence = holder->fresh;
    holder->peak_resident = MAX(holder->peak_resident, holder->fresh.resident);
    holder->is_read = true;
    if (holder->process && !holder->has_tried_watch && holder->fresh.anon >= POSSIBLE_VICTIM)
        watch_exit(budget, holder);
}

static void add_up(struct budget *budget, bool only_gains)
{
    int64_t levels[MEMORY_KINDS];
    memcpy(levels, budget->reading.levels, sizeof levels);
    if (!budget->is_whole) {
        for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
            levels[kind] = kind == MEMORY_ANON || kind == MEMORY_SHMEM ? 0 : NOT_MEASURED;
        VECTOR_EACH (holder, &budget->holders) {
            levels[MEMORY_ANON] += (*holder)->heap;
            levels[MEMORY_SHMEM] += (*holder)->shmem;
        }
        levels[MEMORY_HELD] = levels[MEMORY_ANON] + levels[MEMORY_SHMEM];
    }
    budget->limit = budget->is_whole ? budget->gauge->limit : NOT_MEASURED;
    int64_t used = levels[MEMORY_HELD] + levels[MEMORY_DIRTY];
    if (!only_gains || used >= budget->levels[MEMORY_HELD] + budget->levels[MEMORY_DIRTY])
        memcpy(budget->levels, levels, sizeof levels);
}

static void drop_ended(struct budget *budget, uint64_t now)
{
    size_t ended = 0;
    VECTOR_EACH (holder, &budget->holders)
        ended += !(*holder)->process;
    size_t kept = 0;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        bool is_spent = !holder->process && !holder->heap && now - holder->ended > AFTERLIFE;
        int64_t least = ended > ENDED_LIMIT ? budget->levels[MEMORY_SHMEM] / ENDED_LIMIT : 0;
        if (!is_spent || holder->shmem > least) {
            budget->holders.items[kept++] = holder;
            continue;
        }
        budget->last_writer = budget->last_writer == holder ? NULL : budget->last_writer;
        holder_destroy(holder, &budget->gains);
    }
    budget->holders.count = kept;
}

/* A process can enter a cgroup at any time, and does so mostly when it is young. */
static bool is_due_a_place(const struct holder *holder, uint64_t now)
{
    uint64_t wait = MIN(MAX((now - holder->born) / 2, SHARED_CGROUP_INTERVAL), 5 * SLOW_INTERVAL);
    return holder->process && !holder->own_process && holder->last_moved > holder->placed_at &&
           (now - holder->placed_at > wait || holder->heap - holder->placed_heap > LARGE_CHANGE);
}

void budget_apply(struct budget *budget, bool only_gains, uint64_t now)
{
    VECTOR_EACH (holder, &budget->holders)
        apply_holder(budget, *holder, only_gains, now);
    sharing_settle(budget, only_gains, now);
    add_up(budget, only_gains);
    climb_add(&budget->climb, now, budget->levels[MEMORY_HELD]);
    VECTOR_EACH (holder, &budget->holders) {
        growth_charge(&budget->growth, *holder, !(*holder)->process);
        if (!only_gains && is_due_a_place(*holder, now))
            budget_place(budget, *holder, now);
    }
    drop_ended(budget, now);
}

struct headroom budget_headroom(const struct budget *budget)
{
    const struct machine_memory *machine = &budget->machine;
    struct headroom whole = {machine->available + machine->swap_free, machine->total};
    if (budget->limit < 0)
        return whole;
    int64_t swap = MIN(budget->reading.swap_room, machine->swap_free);
    struct headroom own = {budget->limit - budget->levels[MEMORY_HELD] + swap, budget->limit, true};
    return !machine->total || own.bytes <= whole.bytes ? own : whole;
}
