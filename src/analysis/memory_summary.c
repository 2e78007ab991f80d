#include "analysis/memory_summary.h"

#include <signal.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/text.h"

#define FIRST_STEP (25 * MILLISECOND)
#define SHORTEST_TREND (1200 * MILLISECOND)
#define SMALLEST_TREND ((int64_t)(16 * MIB))
#define LARGEST_LEVEL ((int64_t)1 << 56) /* Leaves room for sums. */

enum {
    TREND_SPANS = 4
};

void memory_summary_deinit(struct memory_summary *memory)
{
    VECTOR_EACH (part, &memory->parts)
        free(*part);
    VECTOR_DEINIT(&memory->parts);
    VECTOR_DEINIT(&memory->kills);
}

static struct part_memory *find_part(struct memory_summary *memory, uint32_t index)
{
    VECTOR_EXTEND(&memory->parts, (size_t)index + 1);
    struct part_memory *part = memory->parts.items[index];
    if (part)
        return part;
    part = memory->parts.items[index] = heap_allocate(1, sizeof *part);
    part->limit = part->peak_pressure = NOT_MEASURED;
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        part->peaks[kind] = NOT_MEASURED;
    return part;
}

static void halve_course(struct memory_course *course)
{
    for (size_t i = 0; 2 * i < course->count; i++) {
        size_t later = MIN(2 * i + 1, course->count - 1);
        course->lowest[i] = MIN(course->lowest[2 * i], course->lowest[later]);
        course->last[i] = course->last[later];
    }
    course->count = (course->count + 1) / 2;
    course->step *= 2;
}

/* A level holds until the next is written. */
static void extend_course(struct memory_course *course, uint64_t time)
{
    while ((time - course->start) / course->step >= MEMORY_COURSE_STEPS)
        halve_course(course);
    for (; course->count <= (time - course->start) / course->step; course->count++)
        course->last[course->count] = course->lowest[course->count] =
            course->last[course->count - 1];
}

static void add_to_course(struct memory_course *course, uint64_t time, int64_t value)
{
    if (!course->count)
        *course = (struct memory_course){time, FIRST_STEP, 1, {value}, {value}};
    extend_course(course, MAX(time, course->start));
    course->last[course->count - 1] = value;
    course->lowest[course->count - 1] = MIN(course->lowest[course->count - 1], value);
}

void memory_summary_add_counter(struct memory_summary *memory, uint32_t part,
                                const struct tables *tables, const struct counter *counter)
{
    const char *name = tables_string(tables, counter->name);
    if (!text_starts_with(name, "memory.") || counter->value < 0 || counter->value > LARGEST_LEVEL)
        return;
    struct part_memory *own = find_part(memory, part);
    if (strcmp(name, COUNTER_MEMORY_LIMIT) == 0)
        own->limit = counter->value ? counter->value : NOT_MEASURED;
    if (strcmp(name, COUNTER_MEMORY_PRESSURE) == 0)
        own->peak_pressure = MAX(own->peak_pressure, counter->value);
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        if (strcmp(name, memory_kind_counter(kind)) != 0)
            continue;
        own->peaks[kind] = MAX(own->peaks[kind], counter->value);
        if (kind == MEMORY_HELD)
            add_to_course(&own->course, counter->time, counter->value);
    }
}

void memory_summary_add_event(struct memory_summary *memory, uint32_t part,
                              const struct tables *tables, const struct event *event)
{
    const char *kind = tables_string(tables, event->kind);
    if (strcmp(kind, EVENT_MEMORY_LOW) == 0)
        find_part(memory, part)->shortage = *event;
    if (strcmp(kind, EVENT_THROTTLING) == 0)
        find_part(memory, part)->throttling = *event;
    if (strcmp(kind, EVENT_OOM_KILL) != 0)
        return;
    find_part(memory, part)->shortage = (struct event){0};
    VECTOR_PUSH(&memory->kills, oom_case_read(tables, event));
}

/* Whether the last kill took the whole container, and the recorder a moment later. */
static bool ended_with_group(const struct memory_summary *memory, struct parts *parts,
                             const struct tables *tables, const struct part *part)
{
    VECTOR_EACH (kill, &memory->kills)
        if (kill->is_group && parts_find(parts, tables, kill->labels) == part)
            return true;
    return false;
}

void memory_summary_finish(struct memory_summary *memory, struct parts *parts,
                           const struct tables *tables)
{
    for (size_t i = 0; i < memory->parts.count; i++) {
        struct part_memory *own = memory->parts.items[i];
        struct part *part = &parts->all.items[i];
        if (!own || strcmp(part->outcome.kind, "cut_short") != 0)
            continue;
        struct oom_case last = oom_case_read(tables, &own->shortage);
        bool is_known = ended_with_group(memory, parts, tables, part);
        if (!is_known && !last.is_imminent)
            continue;
        part->outcome = (struct outcome){OUTCOME_OOM_KILLED, NOT_MEASURED, SIGKILL};
        own->shortage = (struct event){0};
        last.is_inferred = true;
        last.time = part->end;
        if (!is_known)
            VECTOR_PUSH(&memory->kills, last);
    }
}

const struct part_memory *memory_summary_largest(const struct memory_summary *memory)
{
    const struct part_memory *largest = NULL;
    VECTOR_EACH (part, &memory->parts)
        if (*part && (*part)->peaks[MEMORY_HELD] > (largest ? largest->peaks[MEMORY_HELD] : -1))
            largest = *part;
    return largest;
}

/* The margin is for the next run's differences, and for the cache that holds the job's code. */
int64_t memory_suggested_limit(int64_t peak)
{
    int64_t wanted = peak + MAX(peak / 4, (int64_t)(32 * MIB));
    int64_t step = 16 * MIB;
    while (step * 32 <= wanted)
        step *= 2;
    return (wanted + step - 1) / step * step;
}

static int64_t lowest_between(const struct memory_course *course, size_t from, size_t to)
{
    int64_t lowest = INT64_MAX;
    for (size_t i = from; i < to; i++)
        lowest = MIN(lowest, course->lowest[i]);
    return lowest;
}

/* A leak raises the floor, whatever comes and goes above it. */
static bool floor_rises(const struct memory_course *course, size_t end, size_t span,
                        struct memory_trend *trend)
{
    int64_t floors[TREND_SPANS];
    size_t first = end - TREND_SPANS * span;
    for (size_t i = 0; i < TREND_SPANS; i++)
        floors[i] = lowest_between(course, first + i * span, first + (i + 1) * span);
    int64_t mean = (floors[TREND_SPANS - 1] - floors[0]) / (TREND_SPANS - 1);
    for (size_t i = 1; i < TREND_SPANS; i++)
        if (floors[i] - floors[i - 1] < mean / 2)
            return false;
    *trend = (struct memory_trend){course->start + first * course->step,
                                   course->start + end * course->step, course->last[end - 1],
                                   (double)mean / clock_seconds(span * course->step)};
    /* A job that has levelled off in the last span is not on its way anywhere. */
    bool goes_on = course->last[end - 1] - floors[TREND_SPANS - 1] >= mean / 3;
    return goes_on && trend->to - trend->from >= SHORTEST_TREND &&
           mean * TREND_SPANS >= MAX(SMALLEST_TREND, floors[0] / 20);
}

/* How many steps came before the job freed its memory to end, which it may do in several goes. */
static size_t steps_before_end(const struct memory_course *course)
{
    size_t count = course->count - 1; /* The last step is not over. */
    size_t first = count - MIN(count, course->count / 8 + 2);
    int64_t highest = 0;
    for (size_t i = first; i < count; i++)
        highest = MAX(highest, course->last[i]);
    while (count > first && course->last[count - 1] < highest - highest / 128)
        count--;
    return count;
}

bool memory_find_trend(const struct memory_course *course, uint64_t end, struct memory_trend *trend)
{
    if (!course->count)
        return false;
    struct memory_course whole = *course;
    extend_course(&whole, MAX(end, whole.start));
    size_t count = steps_before_end(&whole);
    for (size_t span = count / (TREND_SPANS + 1); span && span >= count / 10; span--)
        if (floor_rises(&whole, count, span, trend))
            return true;
    return false;
}
