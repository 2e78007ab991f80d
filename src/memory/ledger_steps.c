/*
 * Sums what happens in a step of time, and writes it. A step in which the heap rose and fell again
 * is written as two, so that the sums of all records up to the first of them give the exact peak.
 */
#include "base/heap.h"
#include "base/scope.h"
#include "memory/ledger_parts.h"

enum {
    LEAST_MOMENT_LIMIT = 4096,
    NOTABLE_SHARE = 100, /* A peak that is no record must stand out by one part in this many. */
};

static void add(struct sum *sum, struct sum more)
{
    sum->bytes += more.bytes;
    sum->count += more.count;
}

static void subtract(struct sum *sum, struct sum less)
{
    sum->bytes -= less.bytes;
    sum->count -= less.count;
}

static void fold_births(struct births *births, uint64_t peak)
{
    if (births->peak == peak)
        return;
    births->peak = peak;
    add(&births->before, births->after);
    subtract(&births->before, births->passed);
    add(&births->brief, births->passed);
    births->after = births->passed = (struct sum){0};
}

static void fold_deaths(struct deaths *deaths, uint64_t peak)
{
    if (deaths->peak == peak)
        return;
    deaths->peak = peak;
    add(&deaths->before, deaths->after);
    deaths->after = (struct sum){0};
}

static struct births *find_births(struct ledger_process *process, uint32_t site)
{
    uint32_t *number = &process->sites.items[site].births;
    if (!*number) {
        VECTOR_PUSH(&process->births, (struct births){site});
        *number = (uint32_t)process->births.count;
    }
    struct births *births = &process->births.items[*number - 1];
    fold_births(births, process->step.peak_serial);
    return births;
}

/* Blocks tend to be freed along with those of the same age. */
static size_t find_moment(struct ledger_process *process, uint64_t serial)
{
    const struct moment *moments = process->moments.items;
    size_t low = process->recent_moment;
    if (serial <= moments[low].serial && (!low || serial > moments[low - 1].serial))
        return low;
    low = 0;
    for (size_t high = process->moments.count - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (serial <= moments[middle].serial)
            high = middle;
        else
            low = middle + 1;
    }
    return process->recent_moment = low;
}

static struct deaths *find_deaths(struct ledger_process *process, const struct block *block)
{
    size_t moment = find_moment(process, block->serial);
    uint64_t key = map_key(block->site, (uint32_t)moment);
    uint32_t number = map_get(&process->deaths_index, key);
    if (!number) {
        VECTOR_PUSH(&process->deaths,
                    (struct deaths){block->site, process->moments.items[moment].time});
        number = (uint32_t)process->deaths.count;
        map_set(&process->deaths_index, key, number);
    }
    struct deaths *deaths = &process->deaths.items[number - 1];
    fold_deaths(deaths, process->step.peak_serial);
    return deaths;
}

void step_add_birth(struct ledger_process *process, const struct block *block, uint64_t time)
{
    struct sum sum = {block->bytes, block->count};
    add(&process->sites.items[block->site].alive, sum);
    add(&find_births(process, block->site)->after, sum);
    process->level += block->bytes;
    if (process->level > process->step.peak_level) {
        process->step.peak_level = process->level;
        process->step.peak_serial = block->serial;
        process->step.peak_time = time;
    }
}

void step_add_death(struct ledger_process *process, const struct block *block, bool temporary)
{
    struct sum sum = {block->bytes, block->count};
    subtract(&process->sites.items[block->site].alive, sum);
    process->level -= block->bytes;
    if (temporary)
        add(&find_births(process, block->site)->temporary, sum);
    if (block->serial <= process->step.serial) {
        add(&find_deaths(process, block)->after, sum);
        return;
    }
    struct births *births = find_births(process, block->site);
    if (block->serial <= process->step.peak_serial) {
        add(&births->passed, sum);
    } else {
        subtract(&births->after, sum);
        add(&births->brief, sum);
    }
}

static void write_level(struct ledger_process *process, uint64_t time, uint64_t level)
{
    struct ledger *ledger = process->ledger;
    ledger_restore_names(ledger, &process->names);
    struct counter counter = {time, (int64_t)level, process->names.labels,
                              tables_add_string(ledger->tables, COUNTER_HEAP)};
    ledger->sink.counter(ledger->sink.context, &counter);
}

static void announce(struct ledger_process *process)
{
    struct ledger *ledger = process->ledger;
    ledger_restore_names(ledger, &process->names);
    struct event event = {
        process->step.time, process->names.labels,
        tables_add_number_label(ledger->tables, 0, "mean_bytes", (int64_t)process->mean),
        tables_add_string(ledger->tables, EVENT_ALLOCATIONS)};
    ledger->sink.event(ledger->sink.context, &event);
    process->is_announced = true;
}

static void write_changes(struct ledger_process *process)
{
    const struct step *step = &process->step;
    /* Without a split, the peak is as if at the end. */
    uint64_t peak = step->is_split ? step->peak_serial : UINT64_MAX;
    VECTOR_EACH (deaths, &process->deaths) {
        fold_deaths(deaths, peak);
        records_add(process, deaths->site, deaths->before,
                    (struct entry){METRIC_FREED, deaths->born, step->peak_time});
        records_add(process, deaths->site, deaths->after,
                    (struct entry){METRIC_FREED, deaths->born, step->end});
    }
    VECTOR_EACH (births, &process->births) {
        uint32_t site = births->site;
        fold_births(births, peak);
        records_add(process, site, births->before,
                    (struct entry){METRIC_ALLOCATED, step->peak_time});
        records_add(process, site, births->passed,
                    (struct entry){METRIC_FREED, step->peak_time, step->end});
        records_add(process, site, births->after, (struct entry){METRIC_ALLOCATED, step->end});
        records_add(process, site, births->brief,
                    (struct entry){METRIC_ALLOCATED, step->end, .flags = SAMPLE_BRIEF});
        records_add(process, site, births->temporary, (struct entry){METRIC_TEMPORARY, step->end});
        process->sites.items[site].births = 0;
    }
    process->births.count = process->deaths.count = 0;
    map_deinit(&process->deaths_index);
}

/* Corrects what has been written of a watch, from its birth on. Returns the time of that. */
static uint64_t revise(struct ledger_process *process, struct span *watch, uint64_t untouched)
{
    uint64_t born = process->moments.items[find_moment(process, watch->block.serial)].time;
    bool rises = untouched > watch->written;
    struct sum change = {rises ? untouched - watch->written : watch->written - untouched};
    records_add(process, watch->block.site, change,
                (struct entry){rises ? METRIC_UNTOUCHED : METRIC_UNTOUCHED_FREED, born});
    process->sites.items[watch->block.site].untouched += untouched - watch->written;
    watch->written = untouched;
    return born;
}

static void write_watches(struct ledger_process *process)
{
    const struct step *step = &process->step;
    VECTOR_EACH (watch, &process->dead_watches) {
        uint64_t born =
            revise(process, watch,
                   pages_untouched(watch, watch->found_dead ? watch->found_dead : step->end));
        uint64_t died = watch->died_at < step->peak_serial ? step->peak_time : step->end;
        records_add(process, watch->block.site, (struct sum){watch->written},
                    (struct entry){METRIC_UNTOUCHED_FREED, born, died});
        process->sites.items[watch->block.site].untouched -= watch->written;
    }
    process->dead_watches.count = 0;
    size_t kept = 0;
    VECTOR_EACH (watch, &process->watches) {
        uint64_t untouched = pages_untouched(watch, step->end);
        if (untouched != watch->written)
            revise(process, watch, untouched);
        if (!watch->is_seen || watch->untouched)
            process->watches.items[kept++] = *watch;
    }
    process->watches.count = kept;
}

/* Drops the moments of which nothing is alive, so that a long job's do not pile up. */
static void prune_moments(struct ledger_process *process)
{
    SCOPED_FREE bool *needed = heap_allocate(process->moments.count, sizeof *needed);
    for (size_t i = 0; i < process->blocks.capacity; i++)
        if (process->blocks.slots[i].address)
            needed[find_moment(process, process->blocks.slots[i].serial)] = true;
    VECTOR_EACH (mapping, &process->mappings)
        needed[find_moment(process, mapping->block.serial)] = true;
    size_t kept = 0;
    for (size_t i = 0; i < process->moments.count; i++)
        if (needed[i])
            process->moments.items[kept++] = process->moments.items[i];
    process->moments.count = kept;
    process->recent_moment = 0;
    process->moment_limit = 2 * kept;
}

static bool has_notable_peak(const struct ledger_process *process)
{
    const struct step *step = &process->step;
    uint64_t rise = step->peak_level - MAX(step->level, process->level);
    return rise &&
           (step->peak_level > process->highest_level || rise > step->peak_level / NOTABLE_SHARE);
}

void step_finish(struct ledger_process *process, uint64_t now)
{
    struct step *step = &process->step;
    if (!process->is_announced)
        announce(process);
    step->is_split = has_notable_peak(process);
    step->end = MAX(now, step->time + 2);
    step->peak_time =
        step->is_split ? MIN(MAX(step->peak_time, step->time + 1), step->end - 1) : step->end;
    if (step->is_split) {
        VECTOR_PUSH(&process->moments, (struct moment){step->peak_serial, step->peak_time});
        write_level(process, step->peak_time, step->peak_level);
    }
    if (process->serial != step->serial)
        VECTOR_PUSH(&process->moments, (struct moment){process->serial, step->end});
    if (step->is_split || process->level != step->level)
        write_level(process, step->end, process->level);
    write_changes(process);
    records_write(process->ledger);
    write_watches(process);
    records_write(process->ledger);

    process->highest_level = MAX(process->highest_level, step->peak_level);
    *step = (struct step){step->end, process->serial, process->level,
                          step->end, process->serial, process->level};
    blocks_trim(&process->blocks);
    if (process->moments.count > MAX(process->moment_limit, LEAST_MOMENT_LIMIT))
        prune_moments(process);
}

void step_write_end(struct ledger_process *process)
{
    uint64_t time = process->step.time + 1;
    for (uint32_t i = 0; i < process->sites.count; i++) {
        const struct site *site = &process->sites.items[i];
        records_add(process, i, site->alive,
                    (struct entry){METRIC_FREED, time, .flags = SAMPLE_AT_END});
        records_add(process, i, (struct sum){site->untouched},
                    (struct entry){METRIC_UNTOUCHED_FREED, time, .flags = SAMPLE_AT_END});
    }
    records_write(process->ledger);
    if (process->level)
        write_level(process, time, 0);
}
