/*
 * Thins counters. Those with the same labels are kept or dropped a moment at a time, all together,
 * so that levels which stack up never add to a usage that did not occur.
 */
#include "profile/digest_parts.h"

#include "base/heap.h"
#include "base/scope.h"

/* Each sum of the first few is a peak that somebody asks for. */
static const char *const stacked[] = {"memory.anon_bytes",   "memory.shmem_bytes",
                                      "memory.kernel_bytes", "memory.dirty_bytes",
                                      "memory.cache_bytes",  "memory.swap_bytes"};

/* Their sum says which moments of a step stand for it. */
static const char *const telling[] = {"memory.held_bytes", COUNTER_RSS, COUNTER_HEAP};

/* The highest value so far, and the last counter of the moment that had it. */
struct peak {
    int64_t value;
    const struct counter *moment;
};

struct curve {
    string_id name;
    size_t place; /* In `stacked`, or past its end. */
    bool tells;
    int64_t value;
    struct peak peak;
    bool is_due, was_sent;
    int64_t sent;
};

/* The counters that have one set of labels. */
struct bundle {
    const struct digest *digest;
    const struct counter *first, *end;
    VECTOR(struct curve) curves;
    bool *kept; /* By the index of a moment's last counter. */
};

static int compare_times(const void *one, const void *other)
{
    const struct counter *left = one;
    const struct counter *right = other;
    return (left->time > right->time) - (left->time < right->time);
}

static int compare_labels(const void *one, const void *other)
{
    const struct counter *left = one;
    const struct counter *right = other;
    return left->labels != right->labels ? (left->labels > right->labels ? 1 : -1)
                                         : compare_times(one, other);
}

/* Of two values with the same time the later holds, so this is a merge sort, which is stable. */
static void sort_stably(counter_list *list, int (*compare)(const void *, const void *))
{
    SCOPED_FREE struct counter *left = heap_allocate(list->count + 1, sizeof *left);
    for (size_t width = 1; width < list->count; width *= 2) {
        for (size_t start = 0; start + width < list->count; start += 2 * width) {
            struct counter *out = list->items + start;
            const struct counter *right = out + width;
            const struct counter *end = list->items + MIN(start + 2 * width, list->count);
            memcpy(left, out, width * sizeof *left);
            for (size_t i = 0; i < width;)
                *out++ = right < end && compare(right, &left[i]) < 0 ? *right++ : left[i++];
        }
    }
}

void digest_sort_counters(counter_list *counters)
{
    sort_stably(counters, compare_labels);
}

static size_t place_in(const char *name, const char *const *names, size_t count)
{
    size_t place = 0;
    while (place < count && strcmp(name, names[place]) != 0)
        place++;
    return place;
}

static struct curve *find_curve(struct bundle *bundle, string_id name)
{
    VECTOR_EACH (curve, &bundle->curves)
        if (curve->name == name)
            return curve;
    const char *text = tables_string(&bundle->digest->tables, name);
    struct curve curve = {name, place_in(text, stacked, ARRAY_LENGTH(stacked)),
                          place_in(text, telling, ARRAY_LENGTH(telling)) < ARRAY_LENGTH(telling)};
    VECTOR_PUSH(&bundle->curves, curve);
    return &bundle->curves.items[bundle->curves.count - 1];
}

static void raise_peak(struct peak *peak, int64_t value, const struct counter *moment)
{
    if (!peak->moment || value > peak->value)
        *peak = (struct peak){value, moment};
}

static void keep(struct bundle *bundle, const struct counter *moment)
{
    if (moment)
        bundle->kept[moment - bundle->first] = true;
}

/* Keeps the first moment, the highest, lowest and last of each step, and every overall peak. */
static void choose_moments(struct bundle *bundle, uint64_t step_length)
{
    struct peak sums[ARRAY_LENGTH(stacked)] = {0};
    struct peak highest = {0};
    struct peak lowest = {0};
    for (const struct counter *at = bundle->first; at < bundle->end; at++) {
        find_curve(bundle, at->name)->value = at->value;
        bool is_last = at + 1 == bundle->end;
        if (!is_last && at[1].time == at->time)
            continue;
        int64_t levels[ARRAY_LENGTH(stacked) + 1] = {0};
        int64_t told = 0;
        VECTOR_EACH (curve, &bundle->curves) {
            raise_peak(&curve->peak, curve->value, at);
            /* A job can claim any size, and these are added up. */
            int64_t level = MIN(MAX(curve->value, 0), (int64_t)1 << 56);
            levels[curve->place] = level;
            told += curve->tells ? level : 0;
        }
        for (size_t i = 0; i < ARRAY_LENGTH(stacked); i++) {
            levels[i] += i ? levels[i - 1] : 0;
            raise_peak(&sums[i], levels[i], at);
        }
        if (at->time == bundle->first->time)
            keep(bundle, at);
        raise_peak(&highest, told, at);
        raise_peak(&lowest, -told, at);
        if (is_last || at[1].time / step_length != at->time / step_length) {
            keep(bundle, highest.value ? highest.moment : NULL);
            keep(bundle, highest.value ? lowest.moment : NULL);
            keep(bundle, at);
            highest = lowest = (struct peak){0};
        }
    }
    for (size_t i = 0; i < ARRAY_LENGTH(sums); i++)
        keep(bundle, sums[i].moment);
    VECTOR_EACH (curve, &bundle->curves)
        keep(bundle, curve->peak.moment);
}

/* What falls goes before what rises, for readers that add up after each counter. */
static void send_moment(struct bundle *bundle, const struct counter *moment, counter_list *thin)
{
    for (int rising = 0; rising < 2; rising++) {
        VECTOR_EACH (curve, &bundle->curves) {
            if (!curve->is_due || (curve->value > curve->sent) != rising)
                continue;
            if (!curve->was_sent || curve->value != curve->sent)
                VECTOR_PUSH(thin, (struct counter){moment->time, curve->value, moment->labels,
                                                   curve->name});
            curve->sent = curve->value;
            curve->was_sent = true;
            curve->is_due = false;
        }
    }
}

static void thin_bundle(struct bundle *bundle, uint64_t step_length, counter_list *thin)
{
    SCOPED_FREE bool *kept = heap_allocate((size_t)(bundle->end - bundle->first), sizeof *kept);
    bundle->kept = kept;
    choose_moments(bundle, step_length);
    for (const struct counter *at = bundle->first; at < bundle->end; at++) {
        struct curve *curve = find_curve(bundle, at->name);
        curve->value = at->value;
        curve->is_due = true;
        if (kept[at - bundle->first])
            send_moment(bundle, at, thin);
    }
    VECTOR_DEINIT(&bundle->curves);
}

void digest_thin(const struct digest *digest, size_t steps, counter_list *thin)
{
    /* With a power of two, a later digest's steps are made of whole steps of this one. */
    uint64_t step_length = 1;
    while (digest->end / step_length >= steps)
        step_length *= 2;
    const struct counter *all = digest->counters.items;
    for (size_t first = 0, end = 0; first < digest->counters.count; first = end) {
        while (end < digest->counters.count && all[end].labels == all[first].labels)
            end++;
        thin_bundle(&(struct bundle){digest, all + first, all + end}, step_length, thin);
    }
    sort_stably(thin, compare_times);
}
