#include "analysis/allocation_views.h"

#include <xxhash.h>

#define SITE_FLAGS ((SAMPLE_SIZE_CLASSES - 1) << SAMPLE_SIZE_SHIFT | SAMPLE_ESTIMATED)

/* Until the end, sums wrap around, and one that is past INT64_MAX is negative. */
struct heap_change {
    uint64_t time;
    uint64_t bytes;
};

static void forget_changes(struct heap_course *course)
{
    VECTOR_DEINIT(&course->changes);
    map_deinit(&course->change_index);
}

void allocation_views_deinit(struct allocation_views *allocations)
{
    VECTOR_EACH (course, &allocations->courses)
        forget_changes(course);
    VECTOR_DEINIT(&allocations->courses);
    VECTOR_DEINIT(&allocations->sites);
    map_deinit(&allocations->site_index);
}

bool allocations_is_record(const struct sample *sample)
{
    return sample->metric >= METRIC_ALLOCATED && sample->metric <= METRIC_UNTOUCHED_FREED;
}

uint64_t allocations_in(const struct sample *sample)
{
    return sample->flags & SAMPLE_UNCOUNTED ? 0 : sample->count;
}

uint64_t allocations_weigh(const struct sample *sample, struct view view)
{
    return view.weighs_counts ? allocations_in(sample) : sample->weight;
}

uint32_t allocations_size_class(uint32_t flags)
{
    return (flags >> SAMPLE_SIZE_SHIFT) % SAMPLE_SIZE_CLASSES;
}

void allocation_sum_add(struct allocation_sum *sum, struct allocation_sum more)
{
    sum->bytes += more.bytes;
    sum->count += more.count;
    sum->untouched += more.untouched;
}

static uint64_t site_key(const struct sample *sample)
{
    uint32_t fields[] = {sample->labels, sample->stack, sample->flags & SITE_FLAGS};
    return XXH3_64bits(fields, sizeof fields);
}

struct allocation_sum allocations_change(const struct sample *sample)
{
    if (sample->flags & SAMPLE_BRIEF)
        return (struct allocation_sum){0};
    switch (sample->metric) {
    case METRIC_ALLOCATED:
        return (struct allocation_sum){sample->weight, allocations_in(sample)};
    case METRIC_FREED:
        return (struct allocation_sum){-sample->weight, -allocations_in(sample)};
    case METRIC_UNTOUCHED:
        return (struct allocation_sum){.untouched = sample->weight};
    case METRIC_UNTOUCHED_FREED:
        return (struct allocation_sum){.untouched = -sample->weight};
    default:
        return (struct allocation_sum){0};
    }
}

static void add_change(struct heap_course *course, uint64_t time, uint64_t bytes)
{
    uint32_t number = map_get(&course->change_index, time);
    if (!number) {
        VECTOR_PUSH(&course->changes, (struct heap_change){time});
        number = (uint32_t)course->changes.count;
        map_set(&course->change_index, time, number);
    }
    course->changes.items[number - 1].bytes += bytes;
}

void allocation_views_add_sample(struct allocation_views *allocations, uint32_t part,
                                 const struct sample *sample)
{
    if (!allocations_is_record(sample))
        return;
    allocations->are_recorded = true;
    allocations->are_estimated |= (sample->flags & SAMPLE_ESTIMATED) != 0;
    uint64_t key = site_key(sample);
    uint32_t number = map_get(&allocations->site_index, key);
    if (!number) {
        VECTOR_PUSH(&allocations->sites,
                    (struct allocation_site){sample->labels, sample->stack,
                                             sample->flags & SITE_FLAGS, part, sample->time});
        number = (uint32_t)allocations->sites.count;
        map_set(&allocations->site_index, key, number);
    }
    struct allocation_sum *sums = allocations->sites.items[number - 1].sums;
    struct allocation_sum change = allocations_change(sample);
    VECTOR_EXTEND(&allocations->courses, (size_t)part + 1);
    if (change.bytes)
        add_change(&allocations->courses.items[part], sample->time + sample->duration,
                   change.bytes);
    if (sample->flags & (SAMPLE_EARLIER | SAMPLE_AT_END))
        return;
    allocation_sum_add(&sums[ALLOCATIONS_LEAKED], change);
    struct allocation_sum whole = {sample->weight, allocations_in(sample)};
    if (sample->metric == METRIC_ALLOCATED)
        allocation_sum_add(&sums[ALLOCATIONS_ALL], whole);
    if (sample->metric == METRIC_TEMPORARY)
        allocation_sum_add(&sums[ALLOCATIONS_TEMPORARY], whole);
}

void allocation_views_add_event(struct allocation_views *allocations, const struct tables *tables,
                                const struct event *event)
{
    if (strcmp(tables_string(tables, event->kind), EVENT_ALLOCATIONS) != 0)
        return;
    int64_t mean = tables_number_label(tables, event->attributes, "mean_bytes", 0);
    allocations->are_recorded = true;
    allocations->are_estimated |= mean > 0;
    allocations->mean = MAX(allocations->mean, (uint64_t)MAX(mean, 0));
}

static int compare_times(const void *one, const void *other)
{
    uint64_t left = ((const struct heap_change *)one)->time;
    uint64_t right = ((const struct heap_change *)other)->time;
    return (left > right) - (left < right);
}

static void find_peak_time(struct heap_course *course)
{
    if (course->changes.count)
        qsort(course->changes.items, course->changes.count, sizeof *course->changes.items,
              compare_times);
    uint64_t level = 0;
    int64_t highest = INT64_MIN;
    VECTOR_EACH (change, &course->changes) {
        level += change->bytes;
        if ((int64_t)level > highest) {
            highest = (int64_t)level;
            course->peak_time = change->time;
        }
    }
    forget_changes(course);
}

static void add_to_peak(void *context, const struct sample *sample)
{
    struct allocation_views *allocations = context;
    uint32_t number =
        allocations_is_record(sample) ? map_get(&allocations->site_index, site_key(sample)) : 0;
    if (!number)
        return;
    struct allocation_site *site = &allocations->sites.items[number - 1];
    if (sample->time + sample->duration <= allocations->courses.items[site->part].peak_time)
        allocation_sum_add(&site->sums[ALLOCATIONS_AT_PEAK], allocations_change(sample));
}

struct sink allocation_views_peak_sink(struct allocation_views *allocations)
{
    VECTOR_EACH (course, &allocations->courses)
        find_peak_time(course);
    return (struct sink){allocations, add_to_peak};
}

/* A recording that lacks its first segments frees what it never allocated. */
static uint64_t at_least_zero(uint64_t sum)
{
    return sum > INT64_MAX ? 0 : sum;
}

void allocation_views_finish(struct allocation_views *allocations)
{
    map_deinit(&allocations->site_index);
    VECTOR_EACH (site, &allocations->sites) {
        for (size_t view = 0; view < ALLOCATION_VIEWS; view++) {
            struct allocation_sum *sum = &site->sums[view];
            sum->bytes = at_least_zero(sum->bytes);
            sum->count = at_least_zero(sum->count);
            sum->untouched = MIN(at_least_zero(sum->untouched), sum->bytes);
            allocation_sum_add(&allocations->totals[view], *sum);
        }
    }
}

static void send_part(struct sink sink, struct sample sample, uint64_t bytes, uint64_t count)
{
    sample.weight = bytes;
    sample.count = MAX(count, 1);
    sample.flags |= count ? 0 : SAMPLE_UNCOUNTED;
    if (bytes || count)
        sink.sample(sink.context, &sample);
}

void allocation_views_send(const struct allocation_views *allocations, struct tables *tables,
                           struct sink sink)
{
    VECTOR_EACH (site, &allocations->sites) {
        for (enum allocation_view view = ALLOCATIONS_AT_PEAK; view <= ALLOCATIONS_LEAKED; view++) {
            struct allocation_sum sum = site->sums[view];
            struct sample sample = {.time = site->time,
                                    .labels = site->labels,
                                    .stack = site->stack,
                                    .metric = view_of_allocations(view).metric,
                                    .flags = site->flags};
            uint64_t resident = sum.bytes - sum.untouched;
            uint64_t untouched_count = sum.untouched && !resident ? sum.count : 0;
            send_part(sink, sample, resident, sum.count - untouched_count);
            if (!sum.untouched)
                continue;
            sample.stack =
                tables_add_stack(tables, site->stack, tables_add_marker(tables, MARKER_UNTOUCHED));
            send_part(sink, sample, sum.untouched, untouched_count);
        }
    }
}
